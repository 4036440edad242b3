-- Table functions over a result of onescan.summarize. The installer fills in the loader.
-- Users' views depend on them, so an upgrade replaces their bodies and keeps their signatures.

CREATE OR REPLACE FUNCTION onescan._load() RETURNS void LANGUAGE plpython3u AS {loader};

CREATE OR REPLACE FUNCTION onescan.covariance(summary float8[], names text[])
RETURNS TABLE (
    variable text, other text, n float8, mean float8, covariance float8, correlation float8
) LANGUAGE plpython3u AS $$
plpy.execute("SELECT onescan._load()")
from onescan.postgres import functions
return functions.call(plpy, functions.covariance, args)
$$;

CREATE OR REPLACE FUNCTION onescan.pca(
    summary float8[], names text[], components float8 DEFAULT NULL, scale boolean DEFAULT false
) RETURNS TABLE (component int, variance float8, explained float8, variable text, loading float8)
LANGUAGE plpython3u AS $$
plpy.execute("SELECT onescan._load()")
from onescan.postgres import functions
return functions.call(plpy, functions.pca, args)
$$;

CREATE OR REPLACE FUNCTION onescan.regress(
    summary float8[], names text[], y text, level float8 DEFAULT 0.95
) RETURNS TABLE (
    variable text, estimate float8, se float8, t float8, p float8, lower float8, upper float8
) LANGUAGE plpython3u AS $$
plpy.execute("SELECT onescan._load()")
from onescan.postgres import functions
return functions.call(plpy, functions.regress, args)
$$;

-- A release with a further option has a longer signature, beside which calls to the shorter would be
-- ambiguous. The shorter is renamed, and views that use it follow.
DO $$
DECLARE old record;
BEGIN
    FOR old IN
        SELECT oid::regprocedure AS signature, proname || '_' || pronargs AS name FROM pg_proc
        WHERE pronamespace = 'onescan'::regnamespace AND proname IN ('select', 'models')
            AND pronargs <> {count}
    LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', old.signature, old.name);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION onescan.select({selection}) RETURNS TABLE (
    variable text, pip float8, mcse float8, rhat float8, mean float8, sd float8, converged boolean
) LANGUAGE plpython3u AS $$
plpy.execute("SELECT onescan._load()")
from onescan.postgres import functions
return functions.call(plpy, functions.inclusion, args)
$$;

CREATE OR REPLACE FUNCTION onescan.models({selection})
RETURNS TABLE (variables text[], size int, probability float8, r2 float8, converged boolean)
LANGUAGE plpython3u AS $$
plpy.execute("SELECT onescan._load()")
from onescan.postgres import functions
return functions.call(plpy, functions.models, args)
$$;
