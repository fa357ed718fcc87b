-- Keys and ciphertexts do not compress, so PostgreSQL need not try.
ALTER TABLE accounts ALTER roster SET STORAGE EXTERNAL;
ALTER TABLE identities ALTER encoded SET STORAGE EXTERNAL;
ALTER TABLE batches ALTER body SET STORAGE EXTERNAL;
ALTER TABLE prekey_keys ALTER keys SET STORAGE EXTERNAL;
ALTER TABLE letters ALTER envelope SET STORAGE EXTERNAL;

-- Most devices have a row or two in these tables and a few have thousands. A planner that expects
-- the average reads all of a device's rows to find one, so it is told to expect the worst.
ALTER TABLE batches ALTER device SET (n_distinct = 1);
ALTER TABLE entries ALTER device SET (n_distinct = 1);
ALTER TABLE letters ALTER device SET (n_distinct = 1);
ALTER TABLE shares ALTER device SET (n_distinct = 1);
