-- The domain `desk`, as version 1 left it: somebody has written fs/a, and has died while free to write db#1.
DO $make$ BEGIN
PERFORM pg_advisory_xact_lock(hashtext('tool_runtime_schema'));

CREATE TABLE IF NOT EXISTS tool_runtime_domains (
    id bigint PRIMARY KEY,
    digest bytea NOT NULL UNIQUE,
    name bytea NOT NULL,
    latest bigint NOT NULL,
    forgotten bigint NOT NULL,
    added bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 10);

CREATE TABLE IF NOT EXISTS tool_runtime_members (
    holder bigint PRIMARY KEY, domain bigint NOT NULL, groups text NOT NULL, channel text NOT NULL, serial bigint NOT NULL
) WITH (fillfactor = 10);

CREATE TABLE IF NOT EXISTS tool_runtime_tickets (
    domain bigint, number bigint, holder bigint NOT NULL, id bigint NOT NULL,
    author bigint NOT NULL, inherited bigint[] NOT NULL,
    holds bigint[] NOT NULL, shuns bigint[] NOT NULL, writes bigint[] NOT NULL,
    watches jsonb NOT NULL,
    blocker bigint,
    stale bigint,
    news bigint,
    PRIMARY KEY (holder, id), UNIQUE (domain, number)
);
CREATE INDEX IF NOT EXISTS tool_runtime_tickets_blocker ON tool_runtime_tickets (domain, blocker) WHERE blocker IS NOT NULL;
CREATE INDEX IF NOT EXISTS tool_runtime_tickets_news ON tool_runtime_tickets (holder, news) WHERE news IS NOT NULL;

CREATE TABLE IF NOT EXISTS tool_runtime_slots (domain bigint, slot bigint, number bigint, PRIMARY KEY (domain, slot, number));

CREATE TABLE IF NOT EXISTS tool_runtime_writes (
    domain bigint, slot bigint, latest bigint NOT NULL, author bigint NOT NULL, other bigint NOT NULL,
    PRIMARY KEY (domain, slot)
) WITH (fillfactor = 70);

CREATE OR REPLACE FUNCTION tool_runtime_join_1(
    title bytea, new_id bigint, me bigint, my_groups text, my_channel text, OUT home bigint, OUT other_groups text
) LANGUAGE plpgsql SET lock_timeout = '5s' AS $$
DECLARE
    now bigint := extract(epoch FROM clock_timestamp()) * 1e6;
BEGIN
    INSERT INTO tool_runtime_domains VALUES (new_id, sha256(title), title, now, now) ON CONFLICT DO NOTHING;
    SELECT id INTO home FROM tool_runtime_domains WHERE digest = sha256(title) FOR UPDATE;
    SELECT groups INTO other_groups FROM tool_runtime_members JOIN tool_runtime_holders ON id = holder
    WHERE domain = home AND groups <> my_groups AND expires > clock_timestamp();
    IF NOT FOUND THEN
        INSERT INTO tool_runtime_members VALUES (me, home, my_groups, my_channel, 0) ON CONFLICT DO NOTHING;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION tool_runtime_exchange_1(home bigint, me bigint, my_serial bigint, changes jsonb, remembered bigint)
RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '5s' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    d tool_runtime_domains;
    t tool_runtime_tickets;
    c record;
    dead bigint[];
    due bigint[] := '{}';
    settled int := 0;
    ahead bigint;
    is_contended boolean;
    told bigint[] := '{}';
BEGIN
    dead := ARRAY(
        SELECT holder FROM tool_runtime_members WHERE domain = home
        AND NOT EXISTS (SELECT FROM tool_runtime_holders WHERE id = holder AND expires > clock_timestamp()));
    IF changes = '[]' AND dead = '{}' THEN
        RETURN true;
    END IF;
    SELECT * INTO d FROM tool_runtime_domains WHERE id = home FOR UPDATE;
    UPDATE tool_runtime_members SET serial = my_serial WHERE holder = me AND serial < my_serial AND me <> ALL (dead);
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    d.latest := greatest(d.latest, extract(epoch FROM clock_timestamp()) * 1e6);
    IF dead <> '{}' THEN
        changes := changes || coalesce(
            (SELECT jsonb_agg(jsonb_build_object('holder', holder, 'id', id, 'has_run', blocker IS NULL AND stale IS NULL))
             FROM tool_runtime_tickets WHERE holder = ANY (dead)), '[]');
        DELETE FROM tool_runtime_members WHERE holder = ANY (dead);
    END IF;

    FOR c IN SELECT * FROM jsonb_to_recordset(changes) AS (
        holder bigint, id bigint, author bigint, inherited bigint[], holds bigint[], shuns bigint[], writes bigint[],
        watches jsonb, has_run boolean)
    LOOP
        IF c.author IS NOT NULL THEN
            d.latest := d.latest + 1;
            INSERT INTO tool_runtime_tickets
            VALUES (home, d.latest, me, c.id, c.author, c.inherited, c.holds, c.shuns, c.writes, c.watches, 0)
            ON CONFLICT DO NOTHING;
            CONTINUE WHEN NOT FOUND;
            INSERT INTO tool_runtime_slots SELECT home, unnest(c.holds), d.latest;
            due := due || d.latest;
            CONTINUE;
        END IF;
        DELETE FROM tool_runtime_tickets WHERE holder = coalesce(c.holder, me) AND id = c.id RETURNING * INTO t;
        CONTINUE WHEN NOT FOUND;
        DELETE FROM tool_runtime_slots WHERE domain = home AND slot = ANY (t.holds) AND number = t.number;
        IF c.has_run AND t.writes <> '{}' THEN
            WITH recorded AS (
                INSERT INTO tool_runtime_writes AS w SELECT home, unnest(t.writes), t.number, t.author, d.forgotten
                ON CONFLICT (domain, slot) DO UPDATE SET
                    other = CASE WHEN w.author = t.author OR w.latest = ANY (t.inherited) THEN w.other
                                 ELSE greatest(w.other, least(w.latest, t.number)) END,
                    author = CASE WHEN t.number > w.latest THEN t.author ELSE w.author END,
                    latest = greatest(w.latest, t.number)
                RETURNING xmax = 0 AS is_new)
            SELECT d.added + count(*) INTO d.added FROM recorded WHERE is_new;
        END IF;
        IF c.holds IS NOT NULL THEN
            t.holds := c.holds;
            t.writes := c.writes;
            INSERT INTO tool_runtime_tickets SELECT t.*;
            INSERT INTO tool_runtime_slots SELECT home, unnest(t.holds), t.number;
        END IF;
        due := due || ARRAY(SELECT number FROM tool_runtime_tickets WHERE domain = home AND blocker = t.number);
    END LOOP;

    WHILE settled < cardinality(due) LOOP
        settled := settled + 1;
        SELECT * INTO t FROM tool_runtime_tickets WHERE domain = home AND number = due[settled] AND blocker IS NOT NULL;
        CONTINUE WHEN NOT FOUND;
        SELECT max(latest.number), bool_or(author <> t.author) INTO ahead, is_contended
        FROM unnest(t.shuns) AS shunned, LATERAL (
            SELECT number FROM tool_runtime_slots WHERE domain = home AND slot = shunned AND number < t.number
            ORDER BY number DESC LIMIT 1
        ) AS latest, LATERAL (SELECT author FROM tool_runtime_tickets WHERE domain = home AND number = latest.number LIMIT 1) AS theirs;
        IF ahead IS NULL AND t.watches <> '[]' THEN
            SELECT min(watch.mark) INTO t.stale FROM jsonb_to_recordset(t.watches) AS watch (slot bigint, since bigint, mark bigint)
            WHERE watch.since < d.forgotten OR watch.since < (
                SELECT CASE WHEN author = t.author OR latest = ANY (t.inherited) THEN other ELSE latest END
                FROM tool_runtime_writes WHERE domain = home AND slot = watch.slot);
        END IF;
        IF t.stale IS NOT NULL THEN
            DELETE FROM tool_runtime_slots WHERE domain = home AND slot = ANY (t.holds) AND number = t.number;
            due := due || ARRAY(SELECT number FROM tool_runtime_tickets WHERE domain = home AND blocker = t.number);
        END IF;
        IF ahead IS NULL OR is_contended AND t.news IS NULL THEN
            d.latest := d.latest + 1;
            t.news := d.latest;
            IF t.holder <> me AND t.holder <> ALL (told) THEN
                told := told || t.holder;
                PERFORM pg_notify(channel, '') FROM tool_runtime_members WHERE holder = t.holder;
            END IF;
        END IF;
        UPDATE tool_runtime_tickets SET blocker = ahead, stale = t.stale, news = t.news WHERE holder = t.holder AND id = t.id;
    END LOOP;

    IF d.added > remembered / 8 THEN
        d.added := 0;
        d.forgotten := greatest(d.forgotten, (
            SELECT latest FROM tool_runtime_writes WHERE domain = home ORDER BY latest DESC OFFSET remembered LIMIT 1));
        DELETE FROM tool_runtime_writes WHERE domain = home AND latest <= d.forgotten;
    END IF;
    UPDATE tool_runtime_domains SET latest = d.latest, forgotten = d.forgotten, added = d.added WHERE id = home;
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION tool_runtime_turn_1(
    home bigint, me bigint, my_serial bigint, confirmed bigint, changes jsonb, remembered bigint, heard bigint, most bigint
) RETURNS TABLE (id bigint, number bigint, news bigint, is_free boolean, stale bigint)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    PERFORM FROM tool_runtime_members WHERE holder = me AND serial >= confirmed;
    IF NOT (CASE WHEN FOUND THEN tool_runtime_exchange_1(home, me, my_serial, changes, remembered) ELSE false END) THEN
        RAISE 'the hold on it was lost';
    END IF;
    RETURN QUERY SELECT t.id, t.number, t.news, t.blocker IS NULL, t.stale FROM tool_runtime_tickets t
    WHERE t.holder = me AND t.news > heard ORDER BY t.news LIMIT most;
END $$;
END $make$;
INSERT INTO tool_runtime_domains VALUES
    (6727076977395302, '\x49be417ad74080a0031b636b44cfc26fdd0065492d6cd3b033960c4414955cf7', '\x6465736b', 1798603458385982, 1798603458363724, 3);
INSERT INTO tool_runtime_members VALUES
    (7539905075929141058, 6727076977395302, '["db","fs"]', 'tool_runtime_026f7b25deef84e4', 2),
    (3555554561659333617, 6727076977395302, '["db","fs"]', 'tool_runtime_dafb4caa6288b8be', 3);
INSERT INTO tool_runtime_slots VALUES
    (6727076977395302, -1794664239599072543, 1798603458385981),
    (6727076977395302, 3799769792103005933, 1798603458385981),
    (6727076977395302, 4354685563936836440, 1798603458385981);
INSERT INTO tool_runtime_tickets VALUES
    (6727076977395302, 1798603458385981, 3555554561659333617, 1, 7071955045709273577, '{}', '{-1794664239599072543,3799769792103005933,4354685563936836440}', '{-6149349805437616456,-5382687381798112730,-4909601335800248409,-3458006120171315754,-3246259466080074593,-2691343688751572717,896679446177890677,1663341875200855286,2136427915776739828,3799769792103005933,6491113479766924549,7942708702139499351,8709371127873672881,9182457169631247408}', '{-1794664239599072543,3799769792103005933,4354685563936836440}', '[]', NULL, NULL, 1798603458385982);
INSERT INTO tool_runtime_writes VALUES
    (6727076977395302, -6680195616421975269, 1798603458379828, 7071955045709273577, 1798603458363724),
    (6727076977395302, 4354685563936836440, 1798603458379828, 7071955045709273577, 1798603458363724),
    (6727076977395302, 7184142500411141467, 1798603458379828, 7071955045709273577, 1798603458363724);
