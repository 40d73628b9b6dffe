partitions: 3
table:
  shaped:
    format: flat
    exclude_columns: [secret]
    where: [{column: n, gt: 0}]
    contract: {on_violation: dead-letter, fields: {n: {required: true}}}
