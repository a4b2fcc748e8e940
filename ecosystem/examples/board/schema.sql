CREATE TABLE IF NOT EXISTS users (
    name text PRIMARY KEY,
    password_hash text NOT NULL,
    bytes_left bigint NOT NULL DEFAULT 100000000 CHECK (bytes_left >= 0)
);

-- It holds only the hash of each token, so a copy of the database logs nobody in.
CREATE TABLE IF NOT EXISTS sessions (
    token_hash bytea PRIMARY KEY,
    owner text NOT NULL REFERENCES users,
    expires timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS sessions_by_expiry ON sessions (expires);

CREATE TABLE IF NOT EXISTS files (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    owner text NOT NULL REFERENCES users,
    name text NOT NULL
);
