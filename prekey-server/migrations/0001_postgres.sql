-- Keys and ciphertexts do not compress, so PostgreSQL need not try.
ALTER TABLE accounts ALTER roster SET STORAGE EXTERNAL;
ALTER TABLE identities ALTER encoded SET STORAGE EXTERNAL;
ALTER TABLE batches ALTER body SET STORAGE EXTERNAL;
ALTER TABLE prekey_keys ALTER keys SET STORAGE EXTERNAL;
ALTER TABLE letters ALTER envelope SET STORAGE EXTERNAL;
