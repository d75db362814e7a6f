-- Counts of each base. The table stores depths and mismatches, which are mostly zero; the
-- reference's base takes the rest of the depth.
CREATE VIEW pileups AS
WITH matches AS (
    SELECT
        *,
        depth_forward - alt_a_forward - alt_c_forward - alt_g_forward - alt_t_forward AS ref_forward,
        depth_reverse - alt_a_reverse - alt_c_reverse - alt_g_reverse - alt_t_reverse AS ref_reverse
    FROM stored_pileups
),
strands AS (
    SELECT
        cohort, sample_id, reference, contig, pos, ref,
        if(ref = 'A', ref_forward, alt_a_forward) AS a_forward,
        if(ref = 'C', ref_forward, alt_c_forward) AS c_forward,
        if(ref = 'G', ref_forward, alt_g_forward) AS g_forward,
        if(ref = 'T', ref_forward, alt_t_forward) AS t_forward,
        if(ref = 'A', ref_reverse, alt_a_reverse) AS a_reverse,
        if(ref = 'C', ref_reverse, alt_c_reverse) AS c_reverse,
        if(ref = 'G', ref_reverse, alt_g_reverse) AS g_reverse,
        if(ref = 'T', ref_reverse, alt_t_reverse) AS t_reverse,
        depth_forward + depth_reverse AS depth
    FROM matches
)
SELECT
    cohort, sample_id, reference, contig, pos, ref, depth,
    a_forward + a_reverse AS a,
    c_forward + c_reverse AS c,
    g_forward + g_reverse AS g,
    t_forward + t_reverse AS t,
    a_forward, c_forward, g_forward, t_forward,
    a_reverse, c_reverse, g_reverse, t_reverse
FROM strands;
