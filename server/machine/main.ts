import { messageOf } from "../../registry/refusal.ts";
import { bunProblem } from "../start/bun-version.ts";

// Another machine's daemon starts this, through ssh or kubectl exec, in the folder that holds all of its things here.

try {
  const problem = bunProblem();
  if (problem) throw new Error(problem);
  (await import("./relay.ts")).relay(process.cwd());
  process.stdout.write("\ndeleg8: ready\n");
} catch (error) {
  console.error(messageOf(error));
  process.exit(1);
}
