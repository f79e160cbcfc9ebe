import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { writeFiles } from "./scratch.ts";

export const manifest = (name, more = "") =>
  `[package]\nname = "${name}"\nversion = "1.0.0"\nedition = "2021"\n${more}`;

/** Points a throw-away user's Cargo at a registry on the disk. `crates` has the files of each, by a name of four letters or more. */
export function localCrates({ root, env }, crates) {
  const registry = join(root, "crates");
  env.RUSTUP_HOME = process.env.RUSTUP_HOME ?? join(homedir(), ".rustup");
  writeFiles(env.HOME, {
    ".cargo/config.toml": `[source.crates-io]\nreplace-with = "local"\n[source.local]\nlocal-registry = "${registry}"\n`,
  });
  for (const [name, files] of Object.entries(crates)) {
    const folder = `${name}-1.0.0`;
    writeFiles(join(registry, folder), { "Cargo.toml": manifest(name), ...files });
    execFileSync("tar", ["-czf", `${folder}.crate`, folder], { cwd: registry });
    const cksum = Bun.SHA256.hash(readFileSync(join(registry, `${folder}.crate`)), "hex");
    const entry = JSON.stringify({ name, vers: "1.0.0", deps: [], features: {}, cksum });
    writeFiles(registry, { [join("index", name.slice(0, 2), name.slice(2, 4), name)]: entry });
  }
}
