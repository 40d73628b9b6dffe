# Fill in these four keys, run "pgcdc check" in this folder, and then
# "systemctl enable --now pgcdc". Every key is described in
# /usr/share/doc/pgcdc/configuration.md.

#name: shop
#postgres: postgres://cdc@localhost/shop
#kafka: [localhost:9092]
#tables: [public.*]

# Only root and the service can read the files in this folder.
#postgres_password_file: postgres-password
