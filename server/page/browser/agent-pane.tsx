import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { gravest } from "../../../registry/schemas/findings.ts";
import { counted, dotted, usageText } from "../../cli/words.ts";
import type { AgentState } from "./agent-state.ts";
import { Composer } from "./composer.tsx";
import { ask } from "./confirm.tsx";
import { DiffTab } from "./diff-tab.tsx";
import { EvidenceTab } from "./evidence-tab.tsx";
import { batchId, choose, inPane, overview, tab } from "./fleet-state.ts";
import { Markdown, showsRaw } from "./markdown.tsx";
import { DoubtView, Elapsed, fillMessage, focusMessage, Status } from "./parts.tsx";
import type { Subject } from "./subject.ts";
import { TranscriptTab } from "./transcript-tab.tsx";
import { doingText, isBusy, problemText, statusOf } from "./wording.ts";

const NEAR_END_PX = 40;
const TABS = { Transcript: TranscriptTab, Evidence: EvidenceTab, Diff: DiffTab };
type TabName = keyof typeof TABS;

export function PaneHead({ name, children }: { name: string; children: ComponentChildren }): VNode {
  return (
    <header>
      <button
        type="button"
        id="back"
        onClick={() => {
          inPane.value = false;
        }}
      >
        ‹ Agents
      </button>
      <h2 id="name">{name}</h2>
      {children}
    </header>
  );
}

/** Opens the agent's pane, with a message that brings the user's files into its worktree. */
export function beginSync(agent: AgentState): void {
  choose(agent.key);
  const text = "Your files are now up to date with mine. Settle any conflicts, and check your work again.";
  fillMessage(agent, text, { sync: true });
}

function Actions({ agent }: { agent: AgentState }): VNode {
  const row = agent.row.value;
  const { can, worktree } = agent.details.value ?? {};
  const rests = !isBusy(row) || row.needs !== undefined;
  const button = (label: string, key: string, onClick: () => void, primary = false): VNode => (
    <button type="button" class={primary ? "primary" : ""} data-key={key} onClick={onClick}>
      {label}
    </button>
  );
  const retry = (): void => {
    focusMessage();
    void agent.retry();
  };
  const isObjectedTo = row.needs === "doubt" || row.needs === "rejected" || row.needs === "failed";
  const mayRetry = row.needs === "failed" || (row.needs === "held" && row.used_up);
  const isHeldByBatch = rests && row.batch && overview.value?.used_up?.[row.batch];
  return (
    <div class="actions">
      {mayRetry && !isHeldByBatch && button("Retry", "r", retry, true)}
      {isHeldByBatch && button("The batch's budget", "r", () => choose(batchId(row.batch ?? "")))}
      {isBusy(row) && button("Stop", "s", () => ask("stop", agent))}
      {rests &&
        worktree &&
        can?.merge &&
        button(isObjectedTo ? "Merge anyway" : "Merge", "g", () => ask("merge", agent), row.needs === "unmerged")}
      {rests && can?.commit && button("Merge to branch", "b", () => ask("commit", agent))}
      {worktree && button("Sync", "y", () => beginSync(agent))}
      {rests && can?.undo && button("Undo", "u", () => ask("undo", agent))}
      {rests && can?.redo && button("Redo", "U", () => ask("redo", agent))}
      {button("Remove", "x", () => ask("remove", agent))}
    </div>
  );
}

/** Why the agent needs the user, or what it is doing. */
function Standing({ agent }: { agent: AgentState }): VNode | null {
  const row = agent.row.value;
  const { agent: { question = row.question, doubts } = {}, problem } = agent.details.value ?? {};
  const error = problem ? problemText(problem) : row.error;
  const why = row.needs === "question" ? question : row.needs === "failed" ? error : row.review && gravest(row.review);
  if (row.needs === "doubt") {
    return (
      <div id="standing" class="callout waiting">
        <span>
          {doubts?.map((doubt) => (
            <DoubtView key={doubt.kind} agent={agent} doubt={doubt} />
          ))}
        </span>
      </div>
    );
  }
  if (why) {
    return (
      // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it
      <div id="standing" class={`callout ${statusOf(row).tone}`} tabIndex={0}>
        {row.needs === "question" ? <Markdown text={why} /> : why}
      </div>
    );
  }
  if (!isBusy(row)) return null;
  return (
    <p id="standing" class={statusOf(row).tone}>
      <span>{doingText(row)}</span> <Elapsed since={row.activity_since ?? row.since} />
    </p>
  );
}

const STAGE_TONES = { running: "busy", passed: "good", objects: "waiting" };

function Stages({ agent }: { agent: AgentState }): VNode | null {
  const { stages = [] } = agent.details.value ?? {};
  if (stages.length < 2) return null;
  return (
    <ol id="stages" aria-label="Stages">
      {stages.map(({ name, state, note }) => (
        <li key={name} title={state ?? "not reached"}>
          <Status word={note ? `${name}: ${note}` : name} tone={state ? STAGE_TONES[state] : "quiet"} />
        </li>
      ))}
    </ol>
  );
}

function Tabs({ agent }: { agent: AgentState }): VNode {
  const { agent: { violations, checks } = {}, review } = agent.details.value ?? {};
  const passed = checks?.every(({ exit_code }) => exit_code === 0);
  const notes: Partial<Record<TabName, string>> = {
    Evidence: dotted(checks && `check ${passed ? "passed" : "failed"}`, violations && `${violations.length} refused`),
    Diff: review ? counted(review.findings.length, "finding") : "",
  };
  return (
    <div class="tabs">
      <div role="tablist">
        {(Object.keys(TABS) as TabName[]).map((name, index) => (
          <button
            key={name}
            type="button"
            role="tab"
            id={name}
            aria-selected={name === tab.value}
            data-key={index + 1}
            onClick={() => {
              tab.value = name;
            }}
          >
            {name} <small>{notes[name]}</small>
          </button>
        ))}
      </div>
      <button
        type="button"
        data-key="v"
        title="Show the agent's text as it was written"
        aria-pressed={showsRaw.value}
        onClick={() => {
          showsRaw.value = !showsRaw.value;
        }}
      >
        Raw
      </button>
    </div>
  );
}

function Panel({ agent, name }: { agent: AgentState; name: TabName }): VNode {
  const panel = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const element = panel.current as HTMLElement;
    const follows = (): boolean => name === "Transcript" && agent.following;
    if (!follows()) element.scrollTo(0, agent.scrolled.get(name) ?? 0);
    const resized = new ResizeObserver(() => follows() && element.scrollTo(0, element.scrollHeight));
    resized.observe(element);
    return () => resized.disconnect();
  }, [agent, name]);
  const scrolled = ({
    currentTarget: { scrollTop, scrollHeight, clientHeight },
  }: {
    currentTarget: HTMLElement;
  }): void => {
    const wentBack = scrollTop < (agent.scrolled.get(name) ?? 0);
    agent.scrolled.set(name, scrollTop);
    if (name !== "Transcript") return;
    agent.following = scrollHeight - scrollTop - clientHeight < NEAR_END_PX || (agent.following && !wentBack);
  };
  const Tab = TABS[name];
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it
    <div id="panel" ref={panel} role="tabpanel" aria-labelledby={name} tabIndex={0} onScroll={scrolled}>
      <Tab agent={agent} />
    </div>
  );
}

function Removed({ agent }: { agent: AgentState }): VNode {
  const { branch, other_branches = [], ignored_files, task, error, question } = agent.row.value;
  const kept = (what: string, place: string | undefined): VNode | null =>
    place ? (
      <p key={place} class="note">
        {what} <code class="branch">{place}</code>
      </p>
    ) : null;
  return (
    <div id="panel">
      <p class="prompt">{task}</p>
      {(question ?? error) && <p class={`callout ${question ? "waiting" : "bad"}`}>{question ?? error}</p>}
      <p class="note">It has been removed, and its transcript with it.</p>
      {kept("Its unmerged work is on the branch", branch)}
      {other_branches.map((other) => kept("What it had stashed or committed elsewhere is on", other))}
      {kept("The ignored files that it wrote are in", ignored_files)}
    </div>
  );
}

export function Said({ subject, children }: { subject: Subject; children?: ComponentChildren }): VNode {
  const said = subject.said.value;
  return (
    <div role="status" class="said">
      {said && (
        <div class={`callout ${said.refused ? "bad" : "good"}`}>
          <span>
            {said.text}
            {children}
          </span>
          <button
            type="button"
            aria-label="Dismiss"
            onClick={() => {
              subject.said.value = undefined;
            }}
          >
            ×
          </button>
        </div>
      )}
    </div>
  );
}

export function AgentPane({ agent }: { agent: AgentState }): VNode {
  const row = agent.row.value;
  const { agent_id, backend, model, machine, usage, removed, pr } = row;
  const branches = agent.details.value?.branches ?? [];
  return (
    <>
      <PaneHead name={agent_id}>
        <Status {...statusOf(row)} />
        {!removed && <Actions agent={agent} />}
        <p>
          {dotted(
            backend,
            model,
            machine && `on ${machine}`,
            usageText(usage),
            branches.length && `committed to ${branches.join(", ")}`,
            pr?.url,
          )}
        </p>
        {!removed && <Stages agent={agent} />}
      </PaneHead>
      {!removed && <Tabs agent={agent} />}
      {removed ? <Removed key="removed" agent={agent} /> : <Panel key={tab.value} agent={agent} name={tab.value} />}
      <Standing key="standing" agent={agent} />
      <Said key="said" subject={agent} />
      <Composer key="composer" agent={agent} />
    </>
  );
}
