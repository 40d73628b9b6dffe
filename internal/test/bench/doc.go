// Package bench measures pgcdc, on its default settings, beside tuned Debezium
// and beside what Postgres alone can do. Run it with make bench on a quiet machine.
package bench
