name: Shop                                  # lower-case letters
postgres: postgres://db:port/shop           # not a valid Postgres URL: invalid port
kafka:
  - broker:9092
  - broker                                  # kafka[1]: expected host:port
tables: [public\..*]                        # is not a table name
formt: flat                                 # did you mean format?
colour: red                                 # unknown key fix: use name, postgres
compression: zip                            # expected lz4, none, gzip, snappy or zstd, found "zip"
partitions: -1                              # expected a whole number
replication_factor: 40000                   # at most 32767
listen: 9480                                # expected host:port
watch_every: 0                              # must be more than 0
recopy: [auto]                              # expected a single value, found a list
snapshot: yes                               # expected keys and values
replay:
  keep: 10                                  # replay.keep: expected a duration
  max_wal: 1,5GB                            # expected a size
  KEEP: 1h                                  # given twice, first on line 17
kafka_tls:
  enabled: false                            # yet certificates are given
  cert: client.pem                          # given without key
kafka_sasl:                                 # kafka_sasl.user: not set
  mechanism: plain
  password: a
  password_file: b                          # given together with password
registry: http://registry                   # must start with https://
registry_tls: {ca: ca.pem}
registry_auth: {user: a, token: b}          # together with a token
mask: {a: redact}                           # a setting of tables
topic: '{db}.{table}'                       # there is no field "{db}"
messages: [pgcdc]                           # has that prefix for itself
table:
  other.events: {outbox: {topic: 'a b.{c}'}}      # is no topic's name
  public.*: {poll: {cursor: a, key: a}}     # given for a wildcard
  '"items"': {}
  items: {}                                 # names the same table
  views: {columns: []}                      # columns: missing or empty
  PUBLIC.VIEWS: {}                          # given twice
  orders:
    columns: [id, id]                       # "id" is listed twice
    exclude_columns: [card]                 # given together with columns
    where:
      - {column: a}                         # has no operator
      - {column: a, in: []}                 # where[1].in: missing or empty
      - {column: a, eq: null}               # found null
      - {column: a, not_in: [b, ~]}         # found null
      - {column: a, equals: b}              # unknown key
      - {column: a, is_null: true, eq: b}   # no row can match
      - {eq: b}                             # column: missing or empty
    extract:
      a: {column: b, path: c.d, type: bool} # a dot may separate keys
      b: {column: b, path: c}               # type: missing or empty
    flatten:
      c: {d: text}                          # unknown type "text"
    contract:
      on_violation: ignore                  # expected stop, dead-letter or log
      fields:
        a: {type: int64, default: 1.5}      # int64 cannot hold the value exactly
        b: {type: map, default: [1]}        # expected map, found array
        c: {type: int, default: 1}          # unknown type "int"
        d: {required: maybe}                # expected true or false
    sinks:
      - {postgres: "postgres://dw/dw"}      # give both postgres and table
      - {avro: a.avsc, table: t}            # or avro alone
  totals:
    poll: {key: [day]}                      # poll.cursor: missing
  sums:
    poll: {cursor: at}                      # poll.key: missing
