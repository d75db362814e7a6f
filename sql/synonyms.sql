-- What a name may be counted as, if the centroids lack it. The built-in rows are model-labelled.
-- They lead to the names of VALENCIA's centroids of 2020, and are followed backwards for newer sets.
-- A genus stands for its species too, unless `sp.` follows it.
-- `always` holds even if the centroids have the name itself.
CREATE VIEW synonyms AS
WITH built_in AS (
    SELECT unnest(names) AS name, synonym FROM (VALUES
        (['Amygdalobacter', 'Fastidiosipila', 'KA00274', 'Mageeibacillus', 'BVAB2', 'BVAB3'], 'BVAB2/BVAB3'),
        (['Lachnocurva', 'Shuttleworthia', 'UBA629'], 'BVAB1'),
        (['Nanoperiomorbus', 'Rs-045'], 'BVAB_TM7'),
        (['Fannyhessea'], 'Atopobium vaginae'),
        (['Lancefieldella parvula'], 'Atopobium parvulum'),
        (['Lancefieldella'], 'Atopobium'),
        ([
            'Gardnerella', 'Bifidobacterium vaginale', 'Bifidobacterium leopoldii',
            'Bifidobacterium piotii', 'Bifidobacterium swidsinskii', 'Bifidobacterium pickettii',
            'Bifidobacterium greenwoodii', 'Bifidobacterium sp003585735',
            'Bifidobacterium sp003585845', 'Bifidobacterium sp946891915',
            'Bifidobacterium sp947292085'
        ], 'Gardnerella vaginalis'),
        (['Lactobacillus paragasseri'], 'Lactobacillus gasseri'),
        (['Lactobacillus mulieris', 'Lactobacillus fornicalis'], 'Lactobacillus jensenii'),
        (
            ['Lactobacillus paracasei', 'Lactobacillus rhamnosus'],
            'Lactobacillus_paracasei_Lactobacillus_rhamnosus'
        ),
        ([
            'Lacticaseibacillus', 'Lactiplantibacillus', 'Latilactobacillus', 'Lentilactobacillus',
            'Levilactobacillus', 'Ligilactobacillus', 'Limosilactobacillus', 'Liquorilactobacillus'
        ], 'Lactobacillus'),
        (['Hallella', 'Hoylesella', 'Leyella', 'Segatella', 'Xylanibacter'], 'Prevotella'),
        (['Sneathia vaginalis', 'Leptotrichia amnionii'], 'Sneathia amnii'),
        (['Escherichia', 'Shigella'], 'Escherichia-Shigella'),
        (['Burkholderia', 'Paraburkholderia'], 'Burkholderia-Paraburkholderia'),
        (['Corynebacterium'], 'Corynebacterium_1'),
        (['Cutibacterium'], 'Propionibacterium'),
        (['Malacoplasma', 'Metamycoplasma', 'Mycoplasmoides', 'Mycoplasmopsis'], 'Mycoplasma'),
        (['Gleimia', 'Pauljensenia', 'Schaalia', 'Winkia'], 'Actinomyces'),
        (['Phocaeicola'], 'Bacteroides'),
        (['Muribaculaceae', 'S24-7'], 'Bacteroidales_S24.7_group')
    ) AS rows (names, synonym)
)
SELECT name, synonym, true AS always, 'given' AS origin FROM given_synonyms
UNION ALL
-- Nearly all of this genus is in the 2020 centroids' Corynebacterium_1.
SELECT name, synonym, name = 'Corynebacterium', 'built in' FROM built_in
WHERE lower(name) NOT IN (SELECT lower(replace(name, '_', ' ')) FROM given_synonyms);
