BIN := .venv/bin

.PHONY: demo test quick lint validate validate-fixes validate-proofs mutants toolchains bench vsix setup clean

# Status 1 means that bugs were found, and some of the samples have them.
demo: setup
	$(BIN)/cuq-lsp check samples || [ $$? -eq 1 ]

test: lint
	scripts/setup-editors
	npm --prefix vscode-extension run check
	$(BIN)/pytest --numprocesses 2 --dist loadfile

quick: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

validate: setup
	$(BIN)/python -m tests.validation $(OPTIONS)
	$(BIN)/python -m tests.validation --ptx $(OPTIONS)

validate-fixes: setup
	FIX_FOLDERS=tests $(BIN)/pytest --verbose --capture=no tests/repair/test_settling.py

mutants: setup
	$(BIN)/python -m tests.mutation $(OPTIONS)

validate-proofs: setup
	ALL_TWINS=1 $(BIN)/pytest tests/prove/test_twins.py

toolchains: setup
	$(BIN)/python scripts/check_toolchains.py $(RUSTCS)

bench: setup
	$(BIN)/python -m benchmarks $(PARTS)

vsix:
	scripts/setup-editors extension
	npm --prefix vscode-extension run package

setup:
	@scripts/setup

clean:
	rm -rf .venv .tools dist vscode-extension/node_modules
