import { isAbsolute, join } from "node:path";

const MOST_AIMS = 100;
const LONGEST_FOLDER = 1000;

/** The arguments that plainly name a file which the program writes or removes. */
function writtenBy(name: string, args: string[]): string[] {
  const operands = args.filter((arg) => !arg.startsWith("-"));
  if (name === "cp") return operands.slice(-1);
  const inPlace = /^(sed|perl)$/.test(name) && args.some((arg) => /^(-[Enpr0]*i|--in-place)/.test(arg));
  return inPlace || /^(rm|mv|tee|touch)$/.test(name) ? operands : [];
}

/** Collects the files that a script plainly writes or removes, by their paths from the folder where it starts. */
export class Aims {
  readonly paths = new Set<string>();
  #folder = ".";

  /** `redirects` alternates operators and their targets. */
  redirected(redirects: string[]): void {
    this.#add(redirects.filter((_, at) => /^&?>[>|]?$/.test(redirects[at - 1] ?? "")));
  }

  ran(name: string, args: string[]): void {
    if (name === "cd") this.#folder = this.#locate(args[0] ?? "").slice(0, LONGEST_FOLDER);
    this.#add(writtenBy(name, args));
  }

  #add(paths: string[]): void {
    for (const path of paths) if (this.paths.size < MOST_AIMS) this.paths.add(this.#locate(path));
  }

  #locate(path: string): string {
    return isAbsolute(path) ? path : join(this.#folder, path);
  }
}
