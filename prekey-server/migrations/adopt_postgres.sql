-- Version 1 kept its tables in the connection's own schema, and its record in sqlx's table, where
-- both collide with an app's. This takes them over if they are there. It runs once, with the
-- connection's own search path, and `kwaay.home` names the schema that they move to.
DO $$
DECLARE
    home regnamespace := current_setting('kwaay.home');
    old regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('_sqlx_migrations'));
    name text;
BEGIN
    IF old IS NULL OR to_regclass('prekey_keys') IS NULL THEN RETURN; END IF;
    DELETE FROM _sqlx_migrations WHERE version = 1 AND encode(checksum, 'hex') =
        'c2f8904a7435612a8a9c2aca7bb457c3522b8151de764d047a893f850ab395335dd8214c8fa81d1cd60f1439e01124e2';
    IF NOT FOUND THEN RETURN; END IF;
    IF NOT EXISTS (SELECT FROM _sqlx_migrations) THEN DROP TABLE _sqlx_migrations; END IF;
    EXECUTE format('INSERT INTO %s.kwaay_migrations VALUES (1)', home);
    IF old = home THEN RETURN; END IF;

    FOREACH name IN ARRAY ARRAY['secrets', 'invites', 'accounts', 'devices', 'identities', 'batches',
        'prekeys', 'prekey_keys', 'entries', 'seals', 'allowances', 'letters', 'shares']
    LOOP
        EXECUTE format('ALTER TABLE %s.%I SET SCHEMA %s', old, name, home);
    END LOOP;
    -- Release 0.1.0 would now take the database for empty, make its tables anew and serve them.
    -- This takes a name that it needs.
    EXECUTE format('CREATE VIEW %s.prekey_keys AS SELECT %L::text AS note', old,
        'kwaay-server has moved its tables to the schema ' || home::text);
END $$;
