# Every target installs what it needs. It takes Rust, and micromamba for the lab cluster.

BINARIES = $(or $(CARGO_TARGET_DIR),target)

.PHONY: demo test test-full fuzz bench dist crds

demo:
	cargo build --workspace --locked
	tests/demo $(BINARIES)/debug

test:
	tests/run $(BINARIES)/debug

test-full:
	GRAFF_TEST_FULL=1 tests/run $(BINARIES)/debug

fuzz:
	tests/fuzz/run $(BINARIES) $(TARGETS)

bench:
	tests/lab/debs nginx-light libnginx-mod-http-js wrk
	cargo build --workspace --locked --release
	$(BINARIES)/release/graff-bench $(GROUPS)

dist:
	cargo build --workspace --locked --release --bin graff
	.ci/dist $(BINARIES)/release dist

crds:
	cargo build --workspace --locked
	$(BINARIES)/debug/graff crds >crds/graff.yaml
	cp crds/graff.yaml charts/graff/files/crds.yaml
