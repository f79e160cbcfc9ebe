import type { AgentView, Task } from "../../../registry/schemas/results.ts";
import { counted, dotted } from "../../cli/words.ts";
import { byId, type Child, element, fill, refill } from "./dom.ts";
import { checkView } from "./frame-view.ts";

function group(title: string, className: string, items: Child[] = []): Child {
  const entries = items.filter(Boolean).map((item) => element("li", "", item));
  return entries.length && element("section", "", element("h3", "", title), element("ul", className, ...entries));
}

function taskView({ label, status, note }: Task): HTMLElement {
  return element("p", "event", element("b", "", status.replace("_", " ")), element("span", "", dotted(label, note)));
}

function groups(agent: AgentView): Child[] {
  const locks = agent.locks?.map(({ pattern, holder, waiting }) =>
    dotted(pattern, `held by ${holder}`, waiting.length && `next: ${waiting.join(", ")}`),
  );
  return [
    group("Error", "bad", [agent.error]),
    group("Warnings", "waiting", [agent.fallback, ...(agent.warnings ?? [])]),
    group("Sub-tasks", "", agent.tasks?.map(taskView)),
    group("Locks", "", locks),
    group("Refusals", "bad", agent.violations),
    group("Checks", "", agent.checks?.map(checkView)),
    group("Changed files", "paths", [...(agent.changed_files ?? []), agent.note]),
    group("Changed, perhaps by someone else", "paths", agent.unattributed_files),
    group("Messages", "", agent.messages),
    group("Works in", "paths", [agent.cwd]),
  ];
}

/** What deleg8 itself knows of the last turn: in full on its tab, and in a few words beside the tabs. */
export function drawEvidence(agent: AgentView): void {
  const { tasks, violations, checks, changed_files } = agent;
  refill(byId("evidence"), { ...agent, activity_ms: 0, activity: "", text: "", usage: 0 }, () => groups(agent));
  const tally = dotted(
    tasks && counted(tasks.length, "sub-task"),
    violations && counted(violations.length, "refusal"),
    checks && `check ${checks.every(({ exit_code }) => exit_code === 0) ? "passed" : "failed"}`,
    changed_files && counted(changed_files.length, "file"),
  );
  fill(byId("tally"), tally);
}
