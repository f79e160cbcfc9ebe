import { mkdirSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { look } from "../files.ts";
import type { Env } from "../schemas/home.ts";

interface Cache {
  /** From the home folder. */
  folder: string;
  /** Names another place for it. */
  variable?: string;
  /** It is made beforehand, since a command cannot write to the home, if this program or its wrapper (`gradlew`) is there. */
  program?: string;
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
  { folder: ".m2/repository", program: "mvn" },
  { folder: ".m2/wrapper", program: "mvnw" },
  {
    folder: ".gradle",
    variable: "GRADLE_USER_HOME",
    program: "gradle",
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

function isUsed(program: string, tree: string, { PATH }: Env): boolean {
  return [program, `${program}w`].some((name) => Bun.which(name, { PATH: `${PATH}:${tree}` }));
}

/** The missing caches of installed programs are made, unless the agent only reads and so has no `tree` to build in. */
export function packageCaches(
  userHome: string,
  env: Env,
  tree: string | undefined,
): Record<"writable" | "readOnly" | "prefixes", string[]> {
  const pnpm = pnpmHome(userHome, env);
  const found = [...CACHES, { folder: join(pnpm, "store"), program: "pnpm" }].flatMap(
    ({ folder, variable = "", program, daemons, except = [] }) => {
      const named = env[variable] ?? "";
      const path = isAbsolute(named) ? named : resolve(userHome, folder);
      try {
        if (tree && (look(path) || (program && isUsed(program, tree, env))))
          mkdirSync(join(path, daemons ?? ""), { recursive: true });
      } catch {
        // The program could not have made it either.
      }
      return look(path)
        ? [
            {
              path,
              except: except
                .concat(daemons ?? [])
                .map((name) => join(path, name))
                .filter(look),
            },
          ]
        : [];
    },
  );
  return {
    writable: found.map(({ path }) => path),
    readOnly: found.flatMap(({ except }) => except),
    // pnpm moves its store into the project unless it can make a link here, beside the user's programs.
    prefixes: [join(pnpm, "_tmp_")],
  };
}
