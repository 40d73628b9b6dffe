-- The view's times are cut short by Flink's types. The columns that end in _us have the exact microseconds.
CREATE TABLE `order_topic` (
  `_key_id` BIGINT NOT NULL,
  `after` ROW<
    `id` BIGINT,
    `key_id` DECIMAL(38, 2),
    `a_x60_b` ARRAY<DATE>,
    `at` BIGINT,
    `at_us` BIGINT
  >,
  PRIMARY KEY (`_key_id`) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'key.fields-prefix' = '_key_',
  'value.fields-include' = 'EXCEPT_KEY',
  'topic' = 'shop.public.order',
  'properties.bootstrap.servers' = 'a:9092,b:9092',
  'properties.isolation.level' = 'read_committed',
  'key.format' = 'avro-confluent',
  'key.avro-confluent.url' = 'http://127.0.0.1:9480',
  'value.format' = 'avro-confluent',
  'value.avro-confluent.url' = 'http://127.0.0.1:9480'
);

CREATE VIEW `order` AS SELECT
  `_key_id` AS `id`,
  `after`.`key_id` AS `key_id`,
  `after`.`a_x60_b` AS `a``b`,
  TIMESTAMP '1970-01-01 00:00:00.000' + `after`.`at` / 1000 * INTERVAL '0.001' SECOND AS `at`,
  `after`.`at` AS `at_us_`,
  TO_TIMESTAMP_LTZ(`after`.`at_us` / 1000, 3) AS `at_us`,
  `after`.`at_us` AS `at_us_us`
FROM `order_topic`
WHERE `after` IS NOT NULL;

-- The view's times are cut short by Flink's types. The columns that end in _us have the exact microseconds.
CREATE TABLE `order_topic` (
  `_key_id` BIGINT NOT NULL,
  `id` BIGINT,
  `key_id` DECIMAL(38, 2),
  `a_x60_b` ARRAY<DATE>,
  `at` BIGINT,
  `at_us` BIGINT,
  PRIMARY KEY (`_key_id`) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'key.fields-prefix' = '_key_',
  'value.fields-include' = 'EXCEPT_KEY',
  'topic' = 'shop.public.order',
  'properties.bootstrap.servers' = 'a:9092,b:9092',
  'properties.isolation.level' = 'read_committed',
  'key.format' = 'avro-confluent',
  'key.avro-confluent.url' = 'http://127.0.0.1:9480',
  'value.format' = 'avro-confluent',
  'value.avro-confluent.url' = 'http://127.0.0.1:9480'
);

CREATE VIEW `order` AS SELECT
  `_key_id` AS `id`,
  `key_id` AS `key_id`,
  `a_x60_b` AS `a``b`,
  TIMESTAMP '1970-01-01 00:00:00.000' + `at` / 1000 * INTERVAL '0.001' SECOND AS `at`,
  `at` AS `at_us_`,
  TO_TIMESTAMP_LTZ(`at_us` / 1000, 3) AS `at_us`,
  `at_us` AS `at_us_us`
FROM `order_topic`;

-- The table has no key, so this is a log of events: r, c, u, d, and t, which voids all before it.
-- The view's times are cut short by Flink's types. The columns that end in _us have the exact microseconds.
CREATE TABLE `order_topic` (
  `op` STRING,
  `before` ROW<
    `id` BIGINT,
    `key_id` DECIMAL(38, 2),
    `a_x60_b` ARRAY<DATE>,
    `at` BIGINT,
    `at_us` STRING
  >,
  `after` ROW<
    `id` BIGINT,
    `key_id` DECIMAL(38, 2),
    `a_x60_b` ARRAY<DATE>,
    `at` BIGINT,
    `at_us` STRING
  >
) WITH (
  'connector' = 'kafka',
  'scan.startup.mode' = 'earliest-offset',
  'topic' = 'shop.public.order',
  'properties.bootstrap.servers' = 'a:9092,b:9092',
  'properties.isolation.level' = 'read_committed',
  'value.format' = 'avro-confluent',
  'value.avro-confluent.url' = 'http://127.0.0.1:9480'
);

CREATE VIEW `order` AS SELECT
  `op` AS `op`,
  CASE `op` WHEN 'd' THEN `before`.`id` ELSE `after`.`id` END AS `id`,
  CASE `op` WHEN 'd' THEN `before`.`key_id` ELSE `after`.`key_id` END AS `key_id`,
  CASE `op` WHEN 'd' THEN `before`.`a_x60_b` ELSE `after`.`a_x60_b` END AS `a``b`,
  TIMESTAMP '1970-01-01 00:00:00.000' + CASE `op` WHEN 'd' THEN `before`.`at` ELSE `after`.`at` END / 1000 * INTERVAL '0.001' SECOND AS `at`,
  CASE `op` WHEN 'd' THEN `before`.`at` ELSE `after`.`at` END AS `at_us_`,
  CASE `op` WHEN 'd' THEN `before`.`at_us` ELSE `after`.`at_us` END AS `at_us`
FROM `order_topic`;
