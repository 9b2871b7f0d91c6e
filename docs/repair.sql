-- The lists of a saved `exposure` or `power` repair, in DuckDB's SQL.
--   candidates: user_id, item_id, and score. A hash of the item's id orders equal scores.
--   items:      the repair's items.parquet
--   $power, $shrink and $k: from its repair.json. Where that has "best": "lowest", negate the scores.
WITH real AS (
    SELECT * REPLACE (least(score::DOUBLE, 1e30) AS score) FROM candidates
    WHERE score > -0.99e9 AND NOT isnan(score) AND item_id <> '-1'
    QUALIFY row_number() OVER (PARTITION BY user_id, item_id ORDER BY score DESC) = 1
), steps AS (
    SELECT *, nullif(lag(score) OVER falling - score, 0) AS step, row_number() OVER falling AS place
    FROM real WINDOW falling AS (PARTITION BY user_id ORDER BY score DESC, md5(item_id))
), spreads AS (
    SELECT *, count(step) OVER own AS n, quantile_disc(step, 0.5) OVER own AS usual,
        count(step) OVER (own ORDER BY place) <= count(step) OVER own // 2 AS is_upper
    FROM steps WINDOW own AS (PARTITION BY user_id)
), drops AS (  -- outliers are drawn in
    SELECT *, sum(CASE
        WHEN is_upper AND step > 30 * n * usual THEN n * usual
        WHEN NOT is_upper AND step > 5 * n * usual THEN usual
        ELSE coalesce(step, 0) END) OVER (PARTITION BY user_id ORDER BY place) AS fall
    FROM spreads
), bounded AS (
    SELECT user_id, item_id, place,
        min(score) FILTER (is_upper) OVER own + max(fall) FILTER (is_upper) OVER own - fall AS score
    FROM drops WINDOW own AS (PARTITION BY user_id)
), powered AS (
    SELECT user_id, item_id, place, coalesce(price, 0) AS price,
        (score - least(min(score) OVER (PARTITION BY user_id), 0))
            * pow(coalesce(popularity, 0) + $shrink, -$power) AS score
    FROM bounded LEFT JOIN items USING (item_id)
), priced AS (
    SELECT user_id, item_id, place,
        coalesce((score - avg(score) OVER own) / nullif(stddev_pop(score) OVER own, 0), 0)::FLOAT
            - price AS score
    FROM powered WINDOW own AS (PARTITION BY user_id)
)
SELECT user_id, item_id, row_number() OVER (PARTITION BY user_id ORDER BY score DESC, place) AS rank
FROM priced QUALIFY rank <= $k ORDER BY user_id, rank
