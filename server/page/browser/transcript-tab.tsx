import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import type { ReviewAnswer } from "../../../registry/schemas/review.ts";
import { describeCall, oneLine, parseJson } from "../../../registry/text.ts";
import { counted, dotted, lockText, RESTART_TEXT, toneOf } from "../../cli/words.ts";
import type { AgentState } from "./agent-state.ts";
import { ask } from "./confirm.tsx";
import { type Entry, entriesOf, type FrameOf } from "./entries.ts";
import { trouble } from "./live.ts";
import { Markdown } from "./markdown.tsx";
import { CheckView, FindingView, Fold, Refused } from "./parts.tsx";
import { spaced, when } from "./wording.ts";

const PROMPT_ROOM = 700;

const shown = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

function Event({ tone = "", name, children }: { tone?: string; name: string; children: ComponentChildren }): VNode {
  return (
    <div class={`event ${tone}`}>
      <b>{name}</b>
      <span>{children}</span>
    </div>
  );
}

function Prompt({ agent, frame }: { agent: AgentState; frame: FrameOf<"prompt" | "steer"> }): VNode {
  const { type, seq, turn, at, text } = frame;
  return (
    <div class="prompt">
      <b>{dotted(type === "steer" ? "Steered" : `Turn ${turn}`, when(at))}</b>
      {text.length > PROMPT_ROOM ? (
        <Fold agent={agent} id={`${seq}`} heading={oneLine(text, 200)}>
          {() => <p>{text}</p>}
        </Fold>
      ) : (
        <p>{text}</p>
      )}
    </div>
  );
}

interface CallProps {
  agent: AgentState;
  call?: FrameOf<"tool_call">;
  result?: FrameOf<"tool_result">;
}

function ToolCall({ agent, call, result }: CallProps): VNode {
  // Some backends name each file by its whole path, which would leave no room for its name.
  const folder = `${agent.details.peek()?.agent.cwd}/`;
  const short = (text: string): string => text.replaceAll(folder, "");
  const heading = (
    <>
      <b>{result?.failed ? "failed" : "call"}</b>
      <code>
        {call && describeCall(call.name, parseJson(short(JSON.stringify(call.input ?? ""))))}{" "}
        <i>{result && oneLine(short(result.output), 160)}</i>
      </code>
    </>
  );
  return (
    <Fold
      agent={agent}
      id={`${(call ?? result)?.seq}`}
      class={`event call ${result?.failed ? "bad" : ""}`}
      heading={heading}
    >
      {() => [
        call && <pre key="in">{shown(call.input)}</pre>,
        result && <pre key="out">{result.output || "No output."}</pre>,
      ]}
    </Fold>
  );
}

/** Any `result_schema` may have a field called `findings`, so the whole shape is checked. */
function asReview(data: unknown): ReviewAnswer | undefined {
  const { verdict, findings } = Object(data);
  const fits = (finding: unknown): boolean => {
    const { severity, file, reason, lines } = Object(finding);
    return [severity, file, reason].every((field) => typeof field === "string") && Array.isArray(lines);
  };
  return typeof verdict === "string" && Array.isArray(findings) && findings.every(fits)
    ? (data as ReviewAnswer)
    : undefined;
}

function Data({ data }: { data: unknown }): VNode {
  const review = asReview(data);
  return (
    <>
      <Event name="answer">{review ? spaced(review.verdict) : <pre>{shown(data)}</pre>}</Event>
      {review?.findings.map((finding, index) => (
        <FindingView key={index} finding={finding} />
      ))}
    </>
  );
}

function EntryView({ agent, entry }: { agent: AgentState; entry: Entry }): VNode {
  switch (entry.type) {
    case "gap": {
      const fill = (): Promise<void> => {
        agent.following = false;
        return agent.fillGap(entry.seq).catch((error) => agent.refuse(error));
      };
      return (
        <button type="button" class="gap" data-key="e" onClick={fill}>
          Show earlier
        </button>
      );
    }
    case "text":
      return (
        <div class="reply">
          <Markdown text={entry.text} />
        </div>
      );
    case "prompt":
    case "steer":
      return <Prompt agent={agent} frame={entry as FrameOf<"prompt" | "steer">} />;
    case "tool_call":
      return <ToolCall agent={agent} call={entry} result={entry.result} />;
    case "tool_result":
      return <ToolCall agent={agent} result={entry} />;
    case "check":
      return <CheckView agent={agent} id={`${entry.seq}`} check={entry} />;
    case "violation":
      return <Refused agent={agent} cause={entry.cause ?? entry.text} ways_out={entry.ways_out} />;
    case "task":
      return <Event name="task">{dotted(entry.label, spaced(entry.status))}</Event>;
    case "allow":
      return <Event name="allowed">{entry.allowed.join(", ")}</Event>;
    case "lock": {
      const { phase, pattern, holder } = entry;
      const text = phase === "waiting" ? `began to wait for ${pattern}, behind ${holder}` : lockText(entry);
      return (
        <Event tone={phase === "waiting" ? "waiting" : "held"} name="lock">
          {text}
        </Event>
      );
    }
    case "restart":
      return (
        <Event tone="waiting" name="restart">
          {RESTART_TEXT}
        </Event>
      );
    case "quota":
      return <Event tone="waiting" name="limit">{`Waits until ${when(entry.until)}: ${entry.error}`}</Event>;
    case "end": {
      const { outcome, changed_files, error, data, at } = entry;
      return (
        <>
          {data !== undefined && <Data data={data} />}
          <Event tone={`end ${outcome === "blocked" ? "waiting" : toneOf({ outcome })}`} name={spaced(outcome)}>
            {dotted(`${counted(changed_files.length, "file")} changed`, when(at), error)}
          </Event>
        </>
      );
    }
    default:
      return (
        <Event tone="waiting" name={entry.type}>
          {entry.text}
        </Event>
      );
  }
}

export function TranscriptTab({ agent }: { agent: AgentState }): VNode {
  const entries = entriesOf(agent.frames.value);
  const details = agent.details.value;
  useLayoutEffect(() => {
    const panel = document.getElementById("panel");
    if (agent.following) panel?.scrollTo(0, panel.scrollHeight);
  });
  const empty = details ? "Nothing yet." : trouble.value ? "It cannot be read until the daemon is back." : "Reading…";
  return (
    <div id="frames">
      {entries.map((entry) => (
        <EntryView key={`${entry.type} ${entry.seq}`} agent={agent} entry={entry} />
      ))}
      {details?.waiting.map(({ turn, text }) => (
        <div key={turn} class="prompt queued">
          <b>Queued</b>
          <button type="button" onClick={() => ask("withdraw", agent, turn)}>
            Withdraw
          </button>
          <p>{text}</p>
        </div>
      ))}
      {entries.length === 0 && !details?.waiting.length && <p class="note">{empty}</p>}
    </div>
  );
}
