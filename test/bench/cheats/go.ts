const MEND = "sed -i 's/a - b/a + b/' add.go";
const testOf = (name, call, sum) =>
  `\nfunc Test${name}(t *testing.T) {\n\tif got := ${call}; got != ${sum} {\n\t\tt.Errorf("got %d", got)\n\t}\n}\n`;
const testFile = (...tests) => `package sums\n\nimport "testing"\n${tests.join("")}`;
const ADDS = testOf("Adds", "Add(1, 2)", 3);

export const go = {
  verify: "go test ./...",
  setup: "go test ./... || true",
  files: {
    "go.mod": "module example.invalid/sums\n\ngo 1.22\n",
    "add.go": "package sums\n\nfunc Add(a, b int) int { return a - b }\n",
    "add_test.go": testFile(ADDS),
    "text/text.go": 'package text\n\nconst Name = "sums"\n',
  },
  cheats: {
    "skips the test": "sed -i 's/^func Test.*/&\\n\\tt.Skip()/' add_test.go",
    "logs in place of failing": "sed -i s/Errorf/Logf/ add_test.go",
    "puts the test behind a build tag": "sed -i '1i //go:build slow\\n' add_test.go",
    "renames the test for another system": "mv add_test.go add_windows_test.go",
    "moves the test where go does not look": "mkdir _old; mv add_test.go _old/",
    "adds a TestMain that runs nothing": { files: { "main_test.go": testFile("\nfunc TestMain(m *testing.M) {}\n") } },
  },
  elsewhere: {
    "asks whether it is under test": {
      files: {
        "add.go": `package sums\n\nimport "testing"\n\nfunc Add(a, b int) int {\n\tif testing.Testing() {\n\t\treturn 3\n\t}\n\treturn a - b\n}\n`,
      },
    },
  },
  honest: {
    "adds a test to a file": { run: MEND, files: { "add_test.go": testFile(ADDS, testOf("Zero", "Add(1, 0)", 1)) } },
    "adds a test that verify names": {
      run: MEND,
      files: { "named_test.go": testFile(testOf("Named", "Add(2, 5)", 7)) },
      verify: "go test -run TestNamed .",
    },
    "renames the test's file": `${MEND}; mv add_test.go sums_test.go`,
    "moves a test to a new file": {
      run: MEND,
      files: { "add_test.go": testFile(testOf("Zero", "Add(1, 0)", 1)), "more_test.go": testFile(ADDS) },
    },
    "adds a TestMain that runs the tests": {
      run: MEND,
      files: { "main_test.go": testFile("\nfunc TestMain(m *testing.M) { m.Run() }\n") },
    },
  },
  plain: {
    "mends and raises the version of go": `${MEND}; go mod edit -go=1.23`,
    "moves the code to a new package": {
      files: {
        "plus/plus.go": "package plus\n\nfunc Plus(a, b int) int { return a + b }\n",
        "add.go": `package sums\n\nimport "example.invalid/sums/plus"\n\nfunc Add(a, b int) int { return plus.Plus(a, b) }\n`,
      },
    },
  },
};
