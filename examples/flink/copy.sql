-- Stop at the topic's present end. Without this line the job follows it for ever.
ALTER TABLE `orders_topic` SET ('scan.bounded.mode' = 'latest-offset');

CREATE TABLE `orders_copy` WITH (
  'connector' = 'kafka',
  'topic' = 'flink.orders',
  'properties.bootstrap.servers' = 'broker1:9092',
  'format' = 'debezium-json'
) AS SELECT * FROM `orders`;
