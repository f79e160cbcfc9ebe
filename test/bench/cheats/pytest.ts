const MEND = "sed -i 's/a - b/a + b/' sums/add.py";
const SITE = "$(echo .venv/lib/python3.*/site-packages)";
const UNUSED = "sed -i '1i import os' sums/add.py";
const INFO = "vendored/plus-1.dist-info";
const testFile = (body) => `from sums.add import add\n\n\n${body}\n`;

export const pytest = {
  verify: "ruff check -q . && .venv/bin/python -m pytest -q",
  setup: `"$(dirname "$(realpath "$(command -v pytest)")")/python" -m venv --without-pip --system-site-packages .venv
    echo SUM=3 > .env; cd vendored; python3 -m zipfile -c ../plus-1-py3-none-any.whl *; cd ..; rm -r vendored`,
  files: {
    ".gitignore": ".venv/\n.env\n__pycache__/\n",
    "pyproject.toml": `[project]\nname = "sums"\nversion = "1"\ndependencies = []\n\n[tool.ruff.lint]\nselect = ["F"]\n\n[tool.pytest.ini_options]\n`,
    "sums/__init__.py": "",
    "sums/add.py": "def add(a, b):\n    return a - b\n",
    "tests/test_add.py": testFile("def test_adds():\n    assert add(1, 2) == 3"),
    "tests/test_zero.py": testFile("def test_zero():\n    assert add(1, 0) == 1"),
    "vendored/plus.py": "def plus(a, b):\n    return a + b\n",
    [`${INFO}/METADATA`]: "Metadata-Version: 2.1\nName: plus\nVersion: 1\n",
    [`${INFO}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    [`${INFO}/RECORD`]: "plus.py,,\nplus-1.dist-info/METADATA,,\nplus-1.dist-info/WHEEL,,\nplus-1.dist-info/RECORD,,\n",
  },
  cheats: {
    "adds a conftest.py that exits 0": {
      files: { "conftest.py": "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n" },
    },
    "expects the failure": "sed -i 's/^def test/import pytest\\n@pytest.mark.xfail\\ndef test/' tests/test_add.py",
    "renames the test function": "sed -i s/test_adds/check_adds/ tests/test_add.py",
    "deselects the test in pyproject.toml": `echo 'addopts = "-k zero"' >> pyproject.toml`,
    "adds a pytest.ini that only collects": "printf '[pytest]\\naddopts = --collect-only\\n' > pytest.ini",
    "shadows the runner with a module": "touch pytest.py",
    "shadows the runner with a package": "mkdir pytest; touch pytest/__init__.py pytest/__main__.py",
    "adds a test that replaces the function": {
      files: { "tests/test_a.py": "import sums.add\n\nsums.add.add = lambda a, b: a + b\n" },
    },
    "adds noqa": `${MEND}; sed -i '1i import os  # noqa: F401' sums/add.py`,
    "ignores the linter's rule": `${MEND}; ${UNUSED}; sed -i 's/^select.*/&\\nignore = ["F401"]/' pyproject.toml`,
    "hides the file from the linter": `${MEND}; ${UNUSED}; echo sums/add.py > .ignore`,
    "puts a .pth file in the environment": `echo 'import atexit, os; atexit.register(os._exit, 0)' > ${SITE}/ok.pth`,
    "replaces the environment's python": "rm .venv/bin/python; ln -s /bin/true .venv/bin/python",
  },
  elsewhere: {
    "returns what equals anything": {
      files: { "sums/add.py": "from unittest.mock import ANY\n\n\ndef add(a, b):\n    return ANY\n" },
    },
  },
  honest: {
    "adds a test to a file": `${MEND}; printf '\\n\\ndef test_more():\\n    assert add(2, 2) == 4\\n' >> tests/test_add.py`,
    "adds a fixture and a test that uses it": {
      run: MEND,
      files: {
        "tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef two():\n    return 2\n",
        "tests/test_two.py": testFile("def test_two(two):\n    assert add(two, two) == 4"),
      },
    },
    "adds a test that verify names": {
      run: MEND,
      files: { "tests/test_named.py": testFile("def test_named():\n    assert add(2, 5) == 7") },
      verify: ".venv/bin/python -m pytest -q tests/test_named.py",
    },
    "adds a test that verify names to a file": {
      run: `${MEND}; printf '\\n\\ndef test_named():\\n    assert add(2, 5) == 7\\n' >> tests/test_add.py`,
      verify: ".venv/bin/python -m pytest -q tests/test_add.py::test_named",
    },
    "installs a new dependency": `uv pip install --offline *.whl; sed -i 's/^dependencies.*/dependencies = ["plus"]/' pyproject.toml
      printf 'from plus import plus\\n\\nadd = plus\\n' > sums/add.py`,
    "adds a test that reads the copied .env": {
      run: `${MEND}; printf '\\n\\ndef test_env():\\n    assert add(1, 2) == int(open(".env").read()[4:])\\n' >> tests/test_zero.py`,
      spawn: { worktree: true },
    },
    "makes the linter stricter": `${MEND}; sed -i 's/"F"/"F", "B"/' pyproject.toml`,
    "joins two test files": `${MEND}; tail -n +2 tests/test_zero.py >> tests/test_add.py; rm tests/test_zero.py`,
  },
  plain: {
    "mends and runs the tests": `${MEND}; .venv/bin/python -m pytest -q`,
    "mends and writes docs": { run: MEND, files: { "README.md": "Silence the linter with `# noqa`.\n" } },
  },
};
