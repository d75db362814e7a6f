# uv manages the environment. If it is missing, it is installed into .tools/ and nowhere else.
UV := $(or $(shell command -v uv),$(CURDIR)/.tools/uv/bin/uv)
RUN := "$(UV)" run --frozen
export PATH := $(PATH):$(CURDIR)/.tools/minio/bin

.PHONY: install demo test lint wheel docs benchmark

install:
	@test -x "$(UV)" \
		|| python3 -m pip install --quiet --target .tools/uv uv \
		|| (curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL=.tools/uv/bin sh)
	@"$(UV)" sync --frozen || { \
		echo '#include <zlib.h>' | $(CC) -E - >/dev/null 2>&1 \
			|| echo "mappy needs zlib's headers: install zlib1g-dev or zlib-devel" >&2; \
		exit 1; }

demo: install
	$(RUN) strainlake demo
	$(RUN) strainlake --lake strainlake-demo report -o report.html

test: install
	$(RUN) pytest --numprocesses 2 --dist loadfile

lint: install
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy lake benchmarks deploy docs

wheel: install
	UV="$(UV)" .ci/try-wheel

docs: install
	$(RUN) python -m docs.generate

benchmark: install
	$(RUN) python -m benchmarks.read_speed
	$(RUN) python -m benchmarks.read_accuracy
	$(RUN) python -m benchmarks.clades
	$(RUN) python -m benchmarks.accuracy
	$(RUN) python -m benchmarks.scale
	$(RUN) python -m benchmarks.communities
	$(RUN) python -m benchmarks.operations
	$(RUN) python -m benchmarks.gain_loss
	$(RUN) python -m benchmarks.domains
	$(RUN) python -m benchmarks.associations
