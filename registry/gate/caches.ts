import { mkdirSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { lstat } from "../files.ts";
import type { Env } from "../schemas/home.ts";

interface Cache {
  /** From the home folder. */
  folder: string;
  /** Names another place for it. */
  variable?: string;
  /** It is made beforehand, since a command cannot write to the home, if this program is installed. */
  program?: string;
  /** Or if the project has this file, since its wrapper or `npx` may download the program. */
  sign?: string;
  /** Programs and settings inside it, which would later run outside any sandbox. */
  except?: string[];
  /** The folder inside it through which the user's daemons are found. It is made, so that it can be closed. */
  daemons?: string;
}

const CACHES: Cache[] = [
  { folder: ".cache", variable: "XDG_CACHE_HOME", program: "sh", except: ["opencode"] },
  { folder: "Library/Caches" },
  { folder: "Library/Developer/Xcode/DerivedData", program: "xcrun" },
  { folder: "Library/org.swift.swiftpm", program: "xcrun" },
  { folder: ".npm", variable: "npm_config_cache", program: "npm" },
  { folder: ".bun/install/cache", variable: "BUN_INSTALL_CACHE_DIR", program: "bun" },
  { folder: ".yarn/berry", variable: "YARN_GLOBAL_FOLDER", program: "yarn" },
  {
    folder: ".cargo",
    variable: "CARGO_HOME",
    program: "cargo",
    except: ["bin", "env", "config.toml", "credentials.toml"],
  },
  { folder: "go/pkg", variable: "GOMODCACHE", program: "go" },
  { folder: ".m2/repository", program: "mvn", sign: "mvnw" },
  { folder: ".m2/wrapper", sign: "mvnw" },
  {
    folder: ".gradle",
    variable: "GRADLE_USER_HOME",
    program: "gradle",
    sign: "gradlew",
    daemons: "daemon",
    except: ["init.d", "init.gradle", "gradle.properties"],
  },
  { folder: ".sbt/boot", program: "sbt" },
  { folder: ".sbt/1.0/zinc", program: "sbt" },
  { folder: ".ivy2", program: "sbt" },
  { folder: ".nuget", variable: "NUGET_PACKAGES", program: "dotnet" },
  { folder: ".local/share/NuGet", program: "dotnet" },
  { folder: ".pub-cache", variable: "PUB_CACHE", program: "dart", except: ["bin"] },
];

let macFolders: string[] | undefined;

/** macOS gives each user a temporary and a cache folder. `xcrun`, which is behind `git` and `cc`, writes there whatever `TMPDIR` says. */
export function macTemporaryFolders(): string[] {
  const names = process.platform === "darwin" ? ["DARWIN_USER_TEMP_DIR", "DARWIN_USER_CACHE_DIR"] : [];
  macFolders ??= names.map((name) => Bun.spawnSync(["/usr/bin/getconf", name]).stdout.toString().trim());
  return macFolders;
}

function pnpmHome(userHome: string, { PNPM_HOME, XDG_DATA_HOME }: Env): string {
  const usual = process.platform === "darwin" ? "Library" : ".local/share";
  return resolve(userHome, PNPM_HOME || join(XDG_DATA_HOME || usual, "pnpm"));
}

/** The missing caches of installed programs are made, unless the agent only reads and so has no `tree` to build in. */
export function packageCaches(
  userHome: string,
  env: Env,
  tree: string | undefined,
): Record<"writable" | "readOnly" | "prefixes", string[]> {
  const pnpm = pnpmHome(userHome, env);
  // `.tools` has the versions of pnpm that projects ask for.
  const pnpmCaches: Cache[] = ["store", ".tools"].map((name) => ({
    folder: join(pnpm, name),
    program: "pnpm",
    sign: "pnpm-lock.yaml",
  }));
  const found = [...CACHES, ...pnpmCaches].flatMap(({ folder, variable = "", program, sign, daemons, except = [] }) => {
    const named = env[variable] ?? "";
    const path = isAbsolute(named) ? named : resolve(userHome, folder);
    try {
      if (
        tree &&
        (lstat(path) || (sign && lstat(join(tree, sign))) || (program && Bun.which(program, { PATH: env.PATH })))
      )
        mkdirSync(join(path, daemons ?? ""), { recursive: true });
    } catch {
      // The program could not have made it either.
    }
    if (!lstat(path)) return [];
    const closed = except.concat(daemons ?? []).map((name) => join(path, name));
    return [{ path, except: closed.filter(lstat) }];
  });
  return {
    writable: found.map(({ path }) => path),
    readOnly: found.flatMap(({ except }) => except),
    // pnpm moves its store into the project unless it can make a link here, beside the user's programs.
    prefixes: [join(pnpm, "_tmp_")],
  };
}
