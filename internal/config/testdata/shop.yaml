name: shop
postgres: postgres://cdc@db/shop
kafka: [broker1:9092, broker2:9092]
tables: [public.*]
on_breaking_change: same-topic
snapshot:
  initial: false
replay:
  keep: 7d
  max_wal: 500MB
table:
  public.orders:
    exclude_columns: [card_number]
    where:
      - column: total
        ge: 1.10
      - column: city
        in: [Zürich, no]
    extract:
      city: {column: address, path: [home, city], type: string}
    contract:
      strict: true
      on_violation: dead-letter
      fields:
        id:
          type: int64
          default: 9007199254740993
        zip:
          type: string
          required: true
          default: 007
    sinks:
      - avro: consumers/billing.avsc
  public.daily_totals:
    format: flat
    poll: {cursor: updated_at, key: [day], lookback: 50}
