PREFIX    ?= /usr/local
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
DIST      ?= dist
FUZZTIME  ?= 30s
RUNS      ?= 1
PLANS     ?= $(patsubst plans/%.toml,%,$(wildcard plans/linux/*.toml))
GOLDFLAGS ?= -s -w -funcalign=16

# Static programs run in the guest and on any lab host. Using the same settings
# everywhere lets the build, the linter and the tests share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(sort -trimpath $(shell go env GOFLAGS))

# A program that nobody will run compiles in half the time without optimising.
COMPILE     := $(BEHIND) go build -gcflags='all=-N -l -dwarf=false' -ldflags=-w -o /dev/null
# Compiling takes a seventh less time with more memory. The tests run without that, and `make vet` has done the vetting.
ROOMY       := GOGC=400
TEST        := $(ROOMY) go test -exec 'env -u GOGC' -vet=off
INTEGRATION := $(TEST) -tags integration -count=1 -timeout 40m
BENCHMARKS  := races recorder agent memory guest hunt checker text etcd ublk sql storage-speed

ifndef BEHIND
.NOTPARALLEL:
endif
.PHONY: build help demo demo-sql test vet lint test-unit test-integration test-linz test-plans fuzz bench bench-power bench-reduce bench-storage mutants install uninstall dist clean

build: ## Put both programs in bin/
	go build -ldflags='$(GOLDFLAGS)' -o bin/ ./cmd/...

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9%-]+:.*## / { printf "  %-17s %s\n", $$1, $$2 }' Makefile

demo: build ## Check a correct device and a faulty one
	@scripts/demo.sh

demo-sql: build ## Check a private PostgreSQL: a pass and a lost update
	@scripts/need.sh procps
	@scripts/postgres-demo.sh bin/stampede

# The integration tests leave a third of the processors idle, so the linters run behind them.
test: vet test-unit ## Run all that CI runs, installing what is missing
	@$(MAKE) --no-print-directory --jobs 2 --keep-going --old-file vet BEHIND='nice -n 19' test-integration lint

vet: ## Run gofmt, go mod tidy and go vet
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "Run gofmt -w on: $$unformatted"; exit 1; }
	go mod tidy -diff
	$(ROOMY) go vet -tags integration ./...

lint: vet ## Run the linters too, and compile for macOS and Windows
	@# A cache that two checkouts share gives one of them the other's paths, which no exclusion matches.
	GOLANGCI_LINT_CACHE='$(CURDIR)/bin/lint-cache' $(ROOMY) $(BEHIND) scripts/tool.sh golangci-lint run
	scripts/tool.sh actionlint docs/examples/*.yml
	GOOS=darwin GOARCH=arm64 $(ROOMY) $(COMPILE) ./cmd/stampede
	GOOS=windows GOARCH=amd64 $(ROOMY) $(COMPILE) ./cmd/stampede

test-unit: ## Run the unit tests under the race detector
	@scripts/need.sh gcc
	CGO_ENABLED=1 $(TEST) -race ./...

test-integration: ## Test against a real kernel, real servers and a browser
	@scripts/need.sh tests
	@scripts/postgres.sh install
	$(INTEGRATION) ./recorder/internal/storage ./integration

test-linz: ## Run only the linearizability test on real ublk
	@scripts/need.sh qemu
	$(INTEGRATION) -run '^TestUblkLinearizability$$' -v ./integration

test-plans: build ## Run each of the Linux PLANS in a guest, RUNS times
	@scripts/need.sh linux-plans
	@# Debian 12 has no vdo. Its plan then fails alone, and names the program.
	-@scripts/need.sh $(if $(filter linux/vdo,$(PLANS)),vdo)
	@for plan in $(PLANS); do for run in $$(seq $(RUNS)); do echo "== $$plan"; bin/stampede run --plan $$plan || failed="$$failed $$plan"; done; done; \
		test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }

fuzz: ## Run every fuzzer for FUZZTIME
	scripts/fuzz.sh $(FUZZTIME)

bench: build ## Measure speed beside each peer
	@scripts/need.sh fio nbdkit procps qemu
	@for benchmark in $(BENCHMARKS); do echo "== $$benchmark"; go run ./bench $$benchmark || failed="$$failed $$benchmark"; done; \
		test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }

bench-power: build ## Measure how often and how soon each fault is caught
	@scripts/need.sh fio nbdfuse
	go run ./bench power -fio "$$(scripts/newest-fio.sh)"

bench-reduce: build ## Measure suspects, reductions and C programs
	@scripts/need.sh gcc nbdkit nbd-server qemu-nbd
	go run ./bench suspects
	go run ./bench reduce -built-in
	go run ./bench reduce -runs 10 -programs 20

bench-storage: build ## Measure what power cuts and storage faults catch
	@scripts/need.sh fuse nbdkit qemu-nbd
	go run ./bench storage
	go test -tags integration -run '^$$' -bench . -benchtime 1x ./recorder/internal/storage

mutants: ## List the changes to the block rules that their tests miss
	go run ./checker/internal/block/mutate

bug-%: build ## Replay a bug of docs/bugs.md, such as bug-nbdkit-cow, on this machine's server
	@scripts/need.sh nbdkit nbd-server qemu-nbd
	scripts/bug.sh $*

install: build ## Install both programs and their shell completions under PREFIX
	scripts/install.sh "$(DESTDIR)$(PREFIX)"

uninstall: ## Remove what install put under PREFIX
	scripts/install.sh "$(DESTDIR)$(PREFIX)" remove

dist: ## Pack static programs for PLATFORMS into DIST, with checksums
	GOLDFLAGS='$(GOLDFLAGS)' scripts/dist.sh "$(DIST)" $(PLATFORMS)

clean: ## Remove bin/ and dist/
	rm -rf bin dist
