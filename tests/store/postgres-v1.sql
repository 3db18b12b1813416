-- The tables of version 1, with a journal whose holder has died. Its commits are those of journal-v1.jsonl.
CREATE TABLE tool_runtime_schema (version bigint PRIMARY KEY);
INSERT INTO tool_runtime_schema VALUES (1);
CREATE TABLE tool_runtime_holders (id bigint PRIMARY KEY, expires timestamptz NOT NULL);
CREATE TABLE tool_runtime_journals (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, digest bytea NOT NULL UNIQUE, key bytea NOT NULL,
    token text NOT NULL, holder bigint
);
CREATE TABLE tool_runtime_commits (
    journal bigint REFERENCES tool_runtime_journals ON DELETE CASCADE, number bigint, text text NOT NULL,
    PRIMARY KEY (journal, number)
);
INSERT INTO tool_runtime_holders VALUES (7, '2026-01-01');
INSERT INTO tool_runtime_journals (digest, key, token, holder)
VALUES (sha256('desk'), 'desk', '0123456789abcdef0123456789abcdef', 7);
