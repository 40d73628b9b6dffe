CREATE TABLE `orders` (
  id INT, n SMALLINT, total DECIMAL(8, 2), note STRING, paid BOOLEAN, weight DOUBLE,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'kafka',
  'topic' = 'shop.public.orders',
  'properties.bootstrap.servers' = 'broker1:9092',
  'properties.isolation.level' = 'read_committed',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'debezium-json',
  'debezium-json.schema-include' = 'false'
);

-- A row can come again as r, and the deletes of a TRUNCATE have only the key.
SET 'table.exec.source.cdc-events-duplicate' = 'true';
