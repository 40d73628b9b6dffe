VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)

# Each package under test may start its own Postgres and Kafka, so few run at once.
# Results are not cached, since the cache cannot see the binary that the tests run.
GO_TEST := go test -race -p 2 -count 1
TAGS := long,pagila,bench

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)

.PHONY: build test test-long test-pagila lint

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)' -o bin/pgcdc ./cmd/pgcdc

test:
	$(GO_TEST) -timeout 30m ./...

test-long:
	$(GO_TEST) -timeout 3h -tags long ./...

test-pagila:
	$(if $(PAGILA_DIR),,$(error set PAGILA_DIR to the folder that holds pagila's SQL files))
	PAGILA_DIR='$(abspath $(PAGILA_DIR))' go test -count 1 -timeout 30m -tags pagila -run Pagila ./internal/e2e

lint: $(GOLANGCI_LINT)
	go vet -tags $(TAGS) ./...
	$(GOLANGCI_LINT) run --build-tags $(TAGS) ./...

$(GOLANGCI_LINT):
	GOBIN='$(CURDIR)/bin' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	ln -f bin/golangci-lint $@

FUZZ_TIME ?= 10m
# FUZZ narrows the targets, as in make fuzz FUZZ='Message|Value'.
FUZZ ?= .

.PHONY: fuzz bench

fuzz:
	git grep -oE '^func Fuzz\w+' -- '*_test.go' | grep -E '$(FUZZ)' | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZ_TIME) "./$$(dirname $$file)" || exit; \
	done

# BENCH narrows the benchmarks, as in make bench BENCH=Inserts.
BENCH ?= .

bench:
	go test -tags bench -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 2h ./internal/bench
