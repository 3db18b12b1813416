-- The tables of version 1, with a journal whose holder has died. Its commits are those of journal-v1.jsonl.
CREATE TABLE tool_runtime_schema (version INTEGER NOT NULL);
INSERT INTO tool_runtime_schema VALUES (1);
CREATE TABLE tool_runtime_journals (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, token TEXT NOT NULL, holder INTEGER
);
CREATE TABLE tool_runtime_commits (
    journal INTEGER NOT NULL, number INTEGER NOT NULL, text TEXT NOT NULL, PRIMARY KEY (journal, number)
);
INSERT INTO tool_runtime_journals VALUES (1, 'desk', '0123456789abcdef0123456789abcdef', 7);
