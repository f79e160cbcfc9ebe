import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import type { WayOut } from "../../../registry/schemas/problems.ts";
import type { Check, Doubt } from "../../../registry/schemas/results.ts";
import type { MergedFinding } from "../../../registry/schemas/review.ts";
import { dotted } from "../../cli/words.ts";
import type { AgentState } from "./agent-state.ts";
import { choose, tab } from "./fleet-state.ts";
import { now } from "./live.ts";
import { Markdown } from "./markdown.tsx";
import type { Subject } from "./subject.ts";
import { seconds } from "./wording.ts";

/** Small pieces that several views use. */

interface FoldProps {
  agent: Subject;
  /** Under this name the agent remembers whether it is open. */
  id: string;
  class?: string;
  startsOpen?: boolean;
  heading: ComponentChildren;
  /** Drawn only while it is open. */
  children: () => ComponentChildren;
}

export function Fold({ agent: { folds }, id, startsOpen = false, heading, children, ...rest }: FoldProps): VNode {
  if (!folds.has(id)) folds.set(id, startsOpen);
  const [, setOpen] = useState<boolean>();
  const open = folds.get(id);
  const toggled = ({ currentTarget }: { currentTarget: HTMLDetailsElement }): void => {
    folds.set(id, currentTarget.open);
    setOpen(currentTarget.open);
  };
  return (
    <details {...rest} open={open} onToggle={toggled}>
      <summary>{heading}</summary>
      {open && children()}
    </details>
  );
}

export function Elapsed({ since }: { since: number }): VNode {
  return <>{seconds(now.value - since)}</>;
}

export function Status({ word, tone }: { word: string; tone: string }): VNode {
  return <span class={`status ${tone}`}>{word}</span>;
}

/** Where a path must wrap it does so, since its end says the most. */
export function Path({ path }: { path: string }): VNode {
  const name = path.search(/[^/]*\/?$/);
  return (
    <code class="path">
      <span>{path.slice(0, name)}</span>
      {path.slice(name)}
    </code>
  );
}

export function CheckView({ agent, id, check }: { agent: AgentState; id: string; check: Check }): VNode {
  const { command, exit_code, output } = check;
  const heading = (
    <>
      <b>check</b>
      <strong>{exit_code ? `exit ${exit_code}` : "passed"}</strong>
      <code>{command}</code>
    </>
  );
  return (
    <Fold agent={agent} id={id} class={`event check ${exit_code ? "bad" : "good"}`} heading={heading}>
      {() => <pre>{`$ ${command}\n${output || "No output."}`}</pre>}
    </Fold>
  );
}

/** Where a button goes away as it is pressed, the next keys would otherwise be shortcuts. */
export function focusMessage(): void {
  // A pane that has just been chosen has been drawn by then.
  queueMicrotask(() => document.getElementById("message")?.focus());
}

/** Fills in the message for the user, who can change it and then sends it. */
export function fillMessage(agent: AgentState, text: string, more: Parameters<AgentState["edit"]>[0] = {}): void {
  agent.edit({ text: agent.draft.peek().text || text, ...more });
  focusMessage();
}

export function Refused({
  agent,
  cause,
  ways_out = [],
}: {
  agent: AgentState;
  cause: string;
  ways_out?: WayOut[];
}): VNode {
  const entries = ways_out.flatMap(({ action, value }) => (action === "allow" && value ? [value] : []));
  const allow = (): void =>
    fillMessage(agent, "What was refused is allowed for this turn. Go on.", {
      allow: [...new Set([...(agent.draft.peek().allow ?? []), ...entries])],
    });
  return (
    <div class="event refusal bad">
      <b>rule</b>
      <span>{cause.split("`").map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</span>
      {entries.length > 0 && !agent.row.peek().removed && (
        <button type="button" aria-label={`Allow ${entries.join(", ")}`} onClick={allow}>
          Allow
        </button>
      )}
    </div>
  );
}

/** Each place that it names leads there in the agent's diff. */
export function DoubtView({ agent, doubt }: { agent?: AgentState; doubt: Doubt }): VNode {
  const { text, reason, files = [], at = files } = doubt;
  const show = (agent: AgentState, place: string): void => {
    choose(agent.key);
    tab.value = "Diff";
    agent.target.value = place;
  };
  return (
    <div class="doubt">
      {text}{" "}
      {agent &&
        !agent.row.value.removed &&
        at.map((place) => (
          <button key={place} type="button" class="link" onClick={() => show(agent, place)}>
            {place}
          </button>
        ))}
      {reason && <p>The agent says: {reason}</p>}
    </div>
  );
}

/** What the diff shows at its lines: a reviewer's finding, or a doubt. */
export type Remark = Omit<MergedFinding, "by" | "severity"> & { severity: string; by?: string[] };

export const placeOf = ({ file, lines }: Remark): string => [file, lines.join("–")].filter(Boolean).join(":");

export function FindingView({ finding }: { finding: Remark }): VNode {
  const { severity, reason, by, also = [], not_found } = finding;
  return (
    <div class={`finding ${severity === "P0" || severity === "P1" ? "bad" : "waiting"}`} data-place={placeOf(finding)}>
      <p>
        <strong>{severity}</strong> {dotted(placeOf(finding), by?.join(", "), not_found)}
      </p>
      <Markdown text={[reason, ...also].join("\n\n")} />
    </div>
  );
}
