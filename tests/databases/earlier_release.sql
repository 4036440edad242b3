-- A database as the first release's installer left it. Never update this to match later ones.

CREATE SCHEMA onescan;
CREATE EXTENSION plpython3u;

CREATE FUNCTION onescan._accumulate(internal, float8[]) RETURNS internal
    AS :library, 'onescan_accumulate' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10;
CREATE FUNCTION onescan._accumulate(internal, float8[], float8) RETURNS internal
    AS :library, 'onescan_accumulate' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10;
CREATE FUNCTION onescan._accumulate_values(internal, float8, VARIADIC "any")
    RETURNS internal
    AS :library, 'onescan_accumulate_values' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10;
CREATE FUNCTION onescan._accumulate_summary(internal, float8[]) RETURNS internal
    AS :library, 'onescan_accumulate_summary' LANGUAGE c IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION onescan._combine(internal, internal) RETURNS internal
    AS :library, 'onescan_combine' LANGUAGE c IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION onescan._serialize(internal) RETURNS bytea
    AS :library, 'onescan_serialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION onescan._deserialize(bytea, internal) RETURNS internal
    AS :library, 'onescan_deserialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION onescan._finalize(internal) RETURNS float8[]
    AS :library, 'onescan_finalize' LANGUAGE c IMMUTABLE PARALLEL SAFE;

CREATE AGGREGATE onescan.summarize(columns float8[]) (
    SFUNC = onescan._accumulate, STYPE = internal, SSPACE = 32768, FINALFUNC = onescan._finalize,
    COMBINEFUNC = onescan._combine, SERIALFUNC = onescan._serialize,
    DESERIALFUNC = onescan._deserialize, PARALLEL = SAFE
);
CREATE AGGREGATE onescan.summarize(columns float8[], weight float8) (
    SFUNC = onescan._accumulate, STYPE = internal, SSPACE = 32768, FINALFUNC = onescan._finalize,
    COMBINEFUNC = onescan._combine, SERIALFUNC = onescan._serialize,
    DESERIALFUNC = onescan._deserialize, PARALLEL = SAFE
);
CREATE AGGREGATE onescan.summarize_values(weight float8, VARIADIC "any") (
    SFUNC = onescan._accumulate_values, STYPE = internal, SSPACE = 32768,
    FINALFUNC = onescan._finalize, COMBINEFUNC = onescan._combine, SERIALFUNC = onescan._serialize,
    DESERIALFUNC = onescan._deserialize, PARALLEL = SAFE
);
CREATE AGGREGATE onescan.merge(summary float8[]) (
    SFUNC = onescan._accumulate_summary, STYPE = internal, SSPACE = 32768,
    FINALFUNC = onescan._finalize, COMBINEFUNC = onescan._combine, SERIALFUNC = onescan._serialize,
    DESERIALFUNC = onescan._deserialize, PARALLEL = SAFE
);

CREATE FUNCTION onescan._load() RETURNS void LANGUAGE plpython3u AS 'import onescan.api.in_server';

CREATE FUNCTION onescan.covariance(summary float8[], names text[])
RETURNS TABLE (
    variable text, other text, n float8, mean float8, covariance float8, correlation float8
) LANGUAGE plpython3u AS $$
plpy.execute("SELECT onescan._load()")
from onescan.api import in_server
return in_server.call(plpy, in_server.covariance, args)
$$;

CREATE FUNCTION onescan.pca(
    summary float8[], names text[], components float8 DEFAULT NULL, scale boolean DEFAULT false
) RETURNS TABLE (component int, variance float8, explained float8, variable text, loading float8)
LANGUAGE plpython3u AS $$
plpy.execute("SELECT onescan._load()")
from onescan.api import in_server
return in_server.call(plpy, in_server.pca, args)
$$;

CREATE FUNCTION onescan.regress(
    summary float8[], names text[], y text, level float8 DEFAULT 0.95
) RETURNS TABLE (
    variable text, estimate float8, se float8, t float8, p float8, lower float8, upper float8
) LANGUAGE plpython3u AS $$
plpy.execute("SELECT onescan._load()")
from onescan.api import in_server
return in_server.call(plpy, in_server.regress, args)
$$;

CREATE FUNCTION onescan.select(
    summary float8[], names text[], y text, prior text DEFAULT NULL, model_prior text DEFAULT NULL,
    always text[] DEFAULT NULL, max_size int DEFAULT NULL, sampler text DEFAULT NULL,
    sweeps bigint DEFAULT NULL, burn bigint DEFAULT NULL, chains int DEFAULT NULL,
    seed bigint DEFAULT NULL, threads int DEFAULT 1
) RETURNS TABLE (
    variable text, pip float8, mcse float8, rhat float8, mean float8, sd float8, converged boolean
) LANGUAGE plpython3u AS $$
plpy.execute("SELECT onescan._load()")
from onescan.api import in_server
return in_server.call(plpy, in_server.inclusion, args)
$$;

CREATE FUNCTION onescan.models(
    summary float8[], names text[], y text, prior text DEFAULT NULL, model_prior text DEFAULT NULL,
    always text[] DEFAULT NULL, max_size int DEFAULT NULL, sampler text DEFAULT NULL,
    sweeps bigint DEFAULT NULL, burn bigint DEFAULT NULL, chains int DEFAULT NULL,
    seed bigint DEFAULT NULL, threads int DEFAULT 1
)
RETURNS TABLE (variables text[], size int, probability float8, r2 float8, converged boolean)
LANGUAGE plpython3u AS $$
plpy.execute("SELECT onescan._load()")
from onescan.api import in_server
return in_server.call(plpy, in_server.models, args)
$$;

-- What a user built on it. The summaries are that release's, of the rows (1, 2), (2, 1) and of
-- the rows (4, 5), (7, 6), (9, 13).

CREATE TABLE parts (summary float8[]);
INSERT INTO parts VALUES
    ('{1,2,2,0,2,0,0,0,1,2,0.5,-0.5,0.5,-0.5,0.5}'),
    ('{1,2,3,0,3,0,0,0,4,5,2.6666666666666665,3,12.666666666666668,19,38}');
CREATE VIEW whole AS SELECT onescan.merge(summary) AS s FROM parts;
CREATE VIEW fresh AS SELECT onescan.summarize(ARRAY[i]) FROM generate_series(1, 3) i;
CREATE VIEW covariance AS SELECT f.* FROM whole, onescan.covariance(s, '{x,y}') f;
CREATE VIEW components AS SELECT f.* FROM whole, onescan.pca(s, '{x,y}') f;
CREATE VIEW regression AS SELECT f.* FROM whole, onescan.regress(s, '{x,y}', 'y') f;
CREATE VIEW inclusion AS SELECT f.* FROM whole, onescan.select(s, '{x,y}', 'y') f;
CREATE VIEW models AS SELECT f.* FROM whole, onescan.models(s, '{x,y}', 'y') f;
