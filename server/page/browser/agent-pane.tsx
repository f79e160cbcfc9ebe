import { signal } from "@preact/signals";
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { counted, dotted, usageText } from "../../cli/words.ts";
import type { AgentState } from "./agent-state.ts";
import { Composer } from "./composer.tsx";
import { ask } from "./confirm.tsx";
import { DiffTab } from "./diff-tab.tsx";
import { EvidenceTab } from "./evidence-tab.tsx";
import { inPane } from "./fleet-state.ts";
import { Markdown } from "./markdown.tsx";
import { Elapsed, fillMessage, Status } from "./parts.tsx";
import { TranscriptTab } from "./transcript-tab.tsx";
import { doingText, isBusy, problemText, statusOf } from "./wording.ts";

const NEAR_END_PX = 40;
const TABS = { Transcript: TranscriptTab, Evidence: EvidenceTab, Diff: DiffTab };
type TabName = keyof typeof TABS;

/** The one thing that stays from agent to agent, so that `j` goes from one diff to the next. */
const tab = signal<TabName>("Transcript");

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

/** A model that never answered may not have kept the message, so it gets that again, if it is still known. */
function retryText(agent: AgentState): string {
  const { turn = 1 } = agent.frames.peek().at(-1) ?? {};
  const frames = agent.frames.peek().filter((frame) => frame.turn === turn);
  if (frames.some(({ type }) => type === "text" || type === "tool_call"))
    return "Your last turn did not complete. Go on from where you stopped.";
  return frames.find((frame) => frame.type === "prompt")?.text ?? (turn === 1 ? (agent.row.peek().task ?? "") : "");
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
  const sync = (): void =>
    fillMessage(agent, "Your files are now up to date with mine. Settle any conflicts, and check your work again.", {
      sync: true,
    });
  return (
    <div class="actions">
      {row.needs === "failed" && can && button("Retry", "r", () => fillMessage(agent, retryText(agent)), true)}
      {isBusy(row) && button("Stop", "s", () => ask("stop", [agent]))}
      {rests && worktree && can?.merge && button("Merge", "g", () => ask("merge", [agent]), row.needs === "unmerged")}
      {rests && can?.merge && button("Merge to branch", "b", () => ask("commit", [agent]))}
      {worktree && button("Sync", "y", sync)}
      {rests && can?.undo && button("Undo", "u", () => ask("undo", [agent]))}
      {rests && can?.redo && button("Redo", "U", () => ask("redo", [agent]))}
      {button("Remove", "x", () => ask("remove", [agent]))}
    </div>
  );
}

/** Why the agent needs the user, or what it is doing. */
function Standing({ agent }: { agent: AgentState }): VNode | null {
  const row = agent.row.value;
  const { agent: { question = row.question } = {}, problem } = agent.details.value ?? {};
  const error = problem ? problemText(problem) : row.error;
  const why = row.needs === "question" ? question : row.needs === "failed" ? error : undefined;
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

function Tabs({ agent }: { agent: AgentState }): VNode {
  const { agent: { violations, checks } = {}, review } = agent.details.value ?? {};
  const passed = checks?.every(({ exit_code }) => exit_code === 0);
  const notes: Partial<Record<TabName, string>> = {
    Evidence: dotted(checks && `check ${passed ? "passed" : "failed"}`, violations && `${violations.length} refused`),
    Diff: review ? counted(review.findings.length, "finding") : "",
  };
  return (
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
  const { branch, task } = agent.row.value;
  return (
    <div id="panel">
      <p class="prompt">{task}</p>
      <p class="note">
        It has been removed, and its transcript with it.{" "}
        {branch && (
          <>
            Its unmerged work is on the branch <code class="branch">{branch}</code>
          </>
        )}
      </p>
    </div>
  );
}

export function Said({ agent, named }: { agent: AgentState; named?: boolean }): VNode {
  const said = agent.said.value;
  return (
    <div role="status" class="said">
      {said && (
        <div class={`callout ${said.refused ? "bad" : "good"}`}>
          <span>{named ? `${agent.address.agent_id}: ${said.text}` : said.text}</span>
          <button
            type="button"
            aria-label="Dismiss"
            onClick={() => {
              agent.said.value = undefined;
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
  const { agent_id, backend, model, machine, usage, removed } = row;
  return (
    <>
      <PaneHead name={agent_id}>
        <Status {...statusOf(row)} />
        {!removed && <Actions agent={agent} />}
        <p>{dotted(backend, model, machine && `on ${machine}`, usageText(usage))}</p>
      </PaneHead>
      {!removed && <Tabs agent={agent} />}
      {removed ? <Removed key="removed" agent={agent} /> : <Panel key={tab.value} agent={agent} name={tab.value} />}
      <Standing key="standing" agent={agent} />
      <Said key="said" agent={agent} />
      <Composer key="composer" agent={agent} />
    </>
  );
}
