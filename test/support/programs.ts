/** For a test file that runs programs which `test/setup.sh` installs. Importing this keeps the file out of the quick tests. */
export function needs(...programs) {
  const missing = programs.filter((program) => !Bun.which(program));
  if (missing.length > 0) throw new Error(`Not on PATH: ${missing.join(", ")}. Run these tests with npm test.`);
}
