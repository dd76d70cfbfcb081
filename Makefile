# Every target builds the whole workspace with its tests' features, so they share one build.
CARGO ?= cargo
# End-to-end tests mostly wait, so more of them run at once than there are cores.
THREADS ?= 4
# The directory that holds corpus/ and contract/.
SHARED ?= ../shared
# For the targets on real OpenStack, RELEASE is zed or current. For test-upgrade it is a commit.
LAB_RELEASE = $(if $(filter command,$(origin RELEASE)),$(RELEASE))
# Where real OpenStack keeps its data. One that already runs there is used as it is.
LAB ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/machinewright/lab$(addprefix -,$(filter-out zed,$(LAB_RELEASE)))
# Where the guests keep their disk and their cluster. The path may have 50 characters.
GUESTS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/machinewright/guests
# The tests that run on real guests, each in a new cluster. `short` is the share that CI runs.
GUEST_TESTS ?= tutorial failed_joins updates node_pool
# The cargo profile of the binary in the image: release or dev.
PROFILE ?= release
# The end-to-end tests that run on real OpenStack, as filters; `SCENARIOS=::` is all that can.
SCENARIOS ?= ::core_
# The cloud that the demo simulates.
CLOUD ?= openstack
# The fleet sizes that the benchmark runs, with commas.
MACHINES ?= 20
# What `make fuzz` runs, and for how long each.
FUZZ ?= provider_spec credentials ct record error_reply
FUZZ_SECONDS ?= 60
# Options of `make chaos`, which docs/reliability.md explains.
CHAOS_OPTIONS = $(foreach name,POINT SEED FIRST_SEED SCHEDULES JOBS,MACHINEWRIGHT_$(name)='$($(name))')

TEST = $(CARGO) test --workspace --locked --no-fail-fast -- --test-threads $(THREADS)
CHAOS = $(CHAOS_OPTIONS) $(CARGO) test --workspace --locked --test e2e -- --test-threads 1 --show-output --ignored
TARGET = $(or $(CARGO_TARGET_DIR),target)
BUILT = $(TARGET)/debug
SDK = $(BUILT)/python-sdk
WITH_SDK = MACHINEWRIGHT_SDK='$(abspath $(SDK))/bin/python'
IMAGE_ARCHIVE = $(TARGET)/image/$(PROFILE)/machinewright.tar
OPENSTACK = $(LAB_RELEASE:%=OPENSTACK_LAB_RELEASE='%') tests/lab/openstack
ON_LAB = { $(OPENSTACK) status '$(LAB)' >/dev/null 2>&1 || $(OPENSTACK) up '$(LAB)'; } \
    && MACHINEWRIGHT_LAB='$(abspath $(LAB))' MACHINEWRIGHT_SHARED='$(abspath $(SHARED))'
unexport MACHINEWRIGHT_LAB

.PHONY: help demo dist image bench test test-corpus test-cluster test-cs test-openstack test-guests test-swap chaos chaos-openstack lab-down lint

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-16s%s\n", $$1, $$2 }' Makefile

demo: ## Watch Machines come and go on a simulated cloud; ONCE=1 cleans up and exits; CLOUD=cloudstack
	$(CARGO) build --workspace --locked --bins --examples
	@$(BUILT)/examples/demo $(BUILT)/machinewright --cloud $(CLOUD) $(if $(filter-out 0,$(ONCE)),--once)

dist: ## An archive of the release binary, with config/, manifests/ and docs/, in target/dist
	$(CARGO) build --release --locked -p machinewright
	name=machinewright-$$($(TARGET)/release/machinewright --version | cut -d' ' -f2)-$$(uname -sm | tr 'A-Z ' a-z-) \
	&& mkdir -p $(TARGET)/dist && cd $(TARGET)/dist && rm -rf $$name && mkdir $$name \
	&& cp -RL ../release/machinewright $(addprefix $(CURDIR)/,LICENSE README.md config docs manifests) $$name \
	&& ln -s machinewright $$name/machine-controller-manager && ln -s machinewright $$name/kubectl-machinewright \
	&& tar -czf $$name.tar.gz $$name && rm -r $$name

image: ## The operator's OCI image, in target/image, without a container engine; PROFILE=dev, IMAGE_NAME=
	$(CARGO) build --locked --profile $(PROFILE) $(if $(filter dev,$(PROFILE)),--workspace --bins --examples,-p machinewright)
	config/image/archive $(TARGET)/$(PROFILE:dev=debug)/machinewright $(IMAGE_ARCHIVE) $(IMAGE_NAME)

bench: ## Measure the release binary: MACHINES=20,1000 BOOT=30 VOLUMES=60 LATENCY=0 PEER=path REAL=1 ROLLOUT=10 NODEPOOL=all SKIP=floor,rest
	$(CARGO) build --workspace --locked --release --bin machinewright --example bench
	$(if $(REAL),MACHINEWRIGHT_LAB='$(abspath $(LAB))') MACHINEWRIGHT_PATIENCE=7200 \
	$(TARGET)/release/examples/bench $(TARGET)/release/machinewright --out $(TARGET)/bench \
	    --machines $(MACHINES) $(BOOT:%=--boot %) $(VOLUMES:%=--volumes %) $(LATENCY:%=--latency %) \
	    $(FOREIGN:%=--foreign %) $(ROLLOUT:%=--rollout %) $(PEER:%=--peer %) $(SKIP:%=--skip %) \
	    $(NODEPOOL:%=--node-pool %) $(PERCENT:%=--percent %)

test: ## Unit tests, and end-to-end tests on a real API server and a simulated cloud
	$(TEST)

.PHONY: test-profiles
PROFILES ?= train public ovn cloudstack-4.18
test-profiles: $(PROFILES:%=test-profile-%) ## Core scenarios on simulators of other clouds; PROFILES=train for one

test-profile-%:
	MACHINEWRIGHT_PROFILE=$* $(CARGO) test --workspace --locked --test e2e -- --test-threads $(THREADS) \
	    $(if $(filter cloudstack-%,$*),cloudstack::core_,::core_ --skip cloudstack)

test-corpus: $(SDK)/installed ## Real-world files and OpenShift's CRDs, from SHARED
	@test -d '$(SHARED)/corpus' || { echo 'No corpus in $(SHARED): set SHARED.' >&2; exit 1; }
	$(WITH_SDK) MACHINEWRIGHT_SHARED='$(abspath $(SHARED))' $(TEST) --ignored corpus::

test-cluster: ## With the real controller manager, scheduler, kubeadm and autoscaler
ifndef MACHINEWRIGHT_AUTOSCALER
	@echo 'SKIPPED: the autoscaler tests. Set MACHINEWRIGHT_AUTOSCALER to its binary.'
endif
ifndef MACHINEWRIGHT_PEERS
	@echo "SKIPPED: a rollout beside OpenShift's controllers. Set MACHINEWRIGHT_PEERS: see docs/testing.md."
endif
	MACHINEWRIGHT_SHARED='$(abspath $(SHARED))' $(TEST) --ignored cluster:: \
	    $(if $(MACHINEWRIGHT_AUTOSCALER),,--skip autoscaler) $(if $(MACHINEWRIGHT_PEERS),,--skip beside_openshift)

test-cs: $(BUILT)/python-cs/bin/cs ## The Python client cs against the CloudStack simulator
	MACHINEWRIGHT_CS='$(abspath $<)' $(TEST) --ignored cloudstack::peer::

$(BUILT)/python-cs/bin/cs:
	python3 -m venv '$(BUILT)/python-cs'
	'$(BUILT)/python-cs/bin/pip' -q install 'cs==5.2.*'

.PHONY: test-sdk
test-sdk: $(SDK)/installed ## The same clouds.yaml files, read by openstacksdk and by us
	$(WITH_SDK) $(TEST) --ignored credentials::tests::peer:: --skip corpus::

$(SDK)/installed:
	python3 -m venv '$(SDK)'
	'$(SDK)/bin/pip' -q install 'openstacksdk==4.27.*' 'keystoneauth1==5.20.*'
	touch '$@'

# Scenarios under OpenShift's CRDs run only where the corpus is.
test-openstack: ## Core scenarios and simulator conformance on real OpenStack, started in LAB; RELEASE=current
	$(ON_LAB) \
	$(TEST) --include-ignored $(SCENARIOS) conformance --skip ::sim_ --skip cloudstack \
	    --skip cluster:: --skip proof:: --skip on_guests:: $(if $(wildcard $(SHARED)/corpus),,--skip corpus::)

test-guests: ## The tutorial, failed joins, updates and a NodePool on guests that boot; needs root; PROFILE=dev
ifndef MACHINEWRIGHT_AUTOSCALER
	@echo 'SKIPPED: the autoscaler on guests. Set MACHINEWRIGHT_AUTOSCALER to its binary.'
endif
	tests/lab/guests install
	$(MAKE) image IMAGE_NAME=
	tests/lab/guests image '$(GUESTS)' $(IMAGE_ARCHIVE)
	$(CARGO) test --workspace --locked --test guests --no-run
	for name in $(GUEST_TESTS); do $(ON_LAB) tests/lab/guests with '$(GUESTS)' '$(LAB)' \
	    $(CARGO) test --workspace --frozen --test guests -- --ignored --nocapture --exact on_guests::$$name \
	    || exit; done

chaos: ## Every crash point and 500 random schedules; POINT=REGEX or SEED=N for fewer
	$(CHAOS) $(if $(POINT)$(SEED),,proof::crashes::sim_ proof::chaos::) \
	    $(if $(POINT),proof::crashes::sim_) $(if $(SEED),proof::chaos::)

chaos-openstack: ## The crash points of a plain Machine on real OpenStack, started in LAB
	$(ON_LAB) $(CHAOS) proof::crashes::every_point_of_a_plain_machine

test-swap: ## Take over from the real Go provider and hand back, on real OpenStack
ifdef MACHINEWRIGHT_PEERS
	$(ON_LAB) $(TEST) --ignored shipping::swap::
else
	@echo 'SKIPPED: the swap with the Go provider. Set MACHINEWRIGHT_PEERS: see docs/testing.md.'
endif

.PHONY: test-upgrade
RELEASE = 4a32448
test-upgrade: $(TARGET)/releases/$(RELEASE)/debug/machinewright ## Take over from the last release, built from git
	MACHINEWRIGHT_RELEASE='$(abspath $<)' $(TEST) --ignored upgrade::

# The build directory is today's, so that the dependencies are reused, and --examples selects their
# features for tests. The commit in the version keeps the release's own crates apart from today's.
$(TARGET)/releases/%/debug/machinewright:
	mkdir -p $(TARGET)/releases/$* && git archive -o $(TARGET)/releases/$*.tar $*
	export CARGO_BUILD_BUILD_DIR="$$($(CARGO) metadata --no-deps --format-version 1 | sed 's/.*"build_directory":"\([^"]*\)".*/\1/')" \
	&& cd $(TARGET)/releases/$* && tar -xf ../$*.tar --exclude 'crates/*/examples' \
	&& sed -i.orig 's/^version = "\(.*\)"/version = "\1-$*"/' Cargo.toml \
	&& CARGO_INCREMENTAL=0 $(CARGO) build --workspace --bins --examples --target-dir .

.PHONY: fuzz
# The seeds of a target that has none in crates/fuzz/seeds.
SEEDS_provider_spec = manifests
SEEDS_record = tests/format-1
fuzz: $(FUZZ:%=fuzz-%) ## Fuzz our parsers with cargo-fuzz, each for FUZZ_SECONDS; FUZZ=ct for one

# Without a sanitizer it works on stable Rust, and there is no unsafe code to check.
fuzz-%:
	mkdir -p $(TARGET)/fuzz/$*/corpus
	$(CARGO) fuzz run --fuzz-dir crates/fuzz --target-dir $(TARGET)/fuzz --features libfuzzer --dev --sanitizer none \
	    $* $(TARGET)/fuzz/$*/corpus $(or $(SEEDS_$*),crates/fuzz/seeds/$*) \
	    -- -max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=$(TARGET)/fuzz/$*/

.PHONY: generate
generate: ## Write the CRDs and the reference pages from the code, and copy the CRDs, alerts and default values into the chart
	$(CARGO) build --workspace --locked --bins --examples
	$(BUILT)/machinewright crds >config/crd/crds.yaml
	cp config/crd/crds.yaml config/monitoring/rules.yaml config/chart/values.yaml config/chart/files
	for page in flags annotations reasons metrics; do \
	    $(BUILT)/machinewright reference $$page >docs/$$page.md || exit; \
	done

lab-down: ## Stop the OpenStack in LAB; RELEASE=current
	$(OPENSTACK) down '$(LAB)'

lint: ## rustfmt and clippy; shellcheck, ruff and mypy for scripts; actionlint; helm; promtool
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --locked --all-targets --features fuzz/libfuzzer -- -D warnings
	shellcheck .ci/run config/image/* tests/lab/kubernetes tests/lab/openstack tests/lab/guests \
	    tests/lab/guests.d/image tests/lab/openstack.d/*/release.sh
	actionlint
	helm lint --strict config/chart
	promtool test rules config/monitoring/rules.test.yaml
	ruff check --no-cache --config tests/lab/pyproject.toml tests/sdk tests/lab
	ruff format --no-cache --check --config tests/lab/pyproject.toml tests/sdk tests/lab
	mypy --config-file tests/lab/pyproject.toml --cache-dir target/mypy tests/sdk tests/lab/*.d \
	    tests/lab/guests.d/root/usr/local/sbin/cloud-init-stages
