import { useComputed } from "@preact/signals";
import { Fragment, type VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { FilePatch } from "../../../registry/schemas/page.ts";
import type { Doubt } from "../../../registry/schemas/results.ts";
import type { Review } from "../../../registry/schemas/verdict.ts";
import { counted, dotted } from "../../cli/words.ts";
import type { AgentState } from "./agent-state.ts";
import { isDaemonAway, NoAnswer, pause } from "./api.ts";
import { type DiffFile, type DiffLine, readFile } from "./diff-files.ts";
import { trouble, whileVisible } from "./live.ts";
import { FindingView, Fold, Path, placeOf, type Remark } from "./parts.tsx";
import { errorText, spaced } from "./wording.ts";

/** Files start open until this many lines are on show, and a long file opens by this many at a time. */
const OPEN_LINES = 2000;
/** A diff reads the disk, so a running agent's is fetched no more often than this. */
const DIFF_MS = 3000;
const SIGNS = { added: "+", removed: "−", same: "", hunk: "" };

/** The last of its lines that the diff shows. */
function lineOf(finding: Remark, lines: DiffLine[]): DiffLine | undefined {
  const [first = 0, last = first] = finding.lines;
  return lines.findLast(({ after }) => after !== undefined && after >= first && after <= last);
}

function Lines({ lines, findings }: { lines: DiffLine[]; findings: Remark[] }): VNode {
  const [room, setRoom] = useState(OPEN_LINES);
  const shown = lines.slice(0, room);
  const placed = Map.groupBy(findings, (finding) => lineOf(finding, shown));
  const at = (line?: DiffLine): VNode[] | undefined =>
    placed.get(line)?.map((finding, index) => <FindingView key={index} finding={finding} />);
  return (
    <div class="lines">
      {at(undefined)}
      {shown.map((line, index) => (
        // The lines of the old file keep their keys while the agent writes, so the browser keeps the reader's place.
        <Fragment key={line.before ?? `new ${index}`}>
          <div class={`line ${line.kind}`} data-before={line.before} data-after={line.after}>
            <code data-sign={SIGNS[line.kind]} data-end={line.crlf ? "␍" : undefined}>
              {line.text}
            </code>
          </div>
          {at(line)}
        </Fragment>
      ))}
      {lines.length > room && (
        <button type="button" class="gap" onClick={() => setRoom(room + OPEN_LINES)}>
          Show more of the other {counted(lines.length - room, "line")}
        </button>
      )}
    </div>
  );
}

interface FileProps {
  agent: AgentState;
  id: string;
  file: DiffFile & FilePatch;
  findings: Remark[];
  startsOpen: boolean;
}

function FileView({
  agent,
  id,
  file: { path, labels, lines, added, removed, cut },
  findings,
  startsOpen,
}: FileProps): VNode {
  const heading = (
    <>
      <Path path={path} />
      {[...labels, cut ? "too long to show" : [], ...new Set(findings.map(({ severity }) => severity))]
        .flat()
        .map((label) => (
          <span key={label} class="tag">
            {label}
          </span>
        ))}
      <span class="counts">
        <span class="good">+{added}</span> <span class="bad">−{removed}</span>
      </span>
    </>
  );
  return (
    <Fold agent={agent} id={id} class="file" startsOpen={startsOpen} heading={heading}>
      {() => (
        <>
          <Lines lines={lines} findings={findings} />
          {cut && <p class="note">deleg8 output {agent.address.agent_id} --format diff has its lines.</p>}
        </>
      )}
    </Fold>
  );
}

/** Reads the diff when the work has changed, and now and then while the agent runs. */
function useCurrentDiff(agent: AgentState): void {
  const work = useComputed(() => !trouble.value && agent.details.value?.work).value;
  useEffect(() => {
    if (!work) return;
    return whileVisible(async (signal) => {
      do {
        await agent.readDiff(signal).catch((error) => {
          if (error instanceof NoAnswer || isDaemonAway(error)) return;
          agent.patch.value = { files: [], notes: [errorText(error)] };
        });
        await pause(DIFF_MS);
      } while (!signal.aborted && agent.row.peek().state === "running");
    });
  }, [agent, work]);
}

function remarksOf({ text: reason, files = [], at = files }: Doubt): Remark[] {
  const remarks = files.map((file, index) => {
    const line = Number(at[index]?.slice(file.length + 1));
    return { severity: "Doubt", file, lines: line ? [line] : [], reason };
  });
  return remarks.length > 0 ? remarks : [{ severity: "Doubt", file: "", lines: [], reason }];
}

function roundText({ verdict, findings }: Review, round?: number): string {
  return dotted(`Review${round ? `, round ${round}` : ""}: ${spaced(verdict)}`, counted(findings.length, "finding"));
}

export function DiffTab({ agent }: { agent: AgentState }): VNode {
  useCurrentDiff(agent);
  const patch = agent.patch.value;
  const files = useMemo(() => patch?.files.map((file) => ({ ...file, ...readFile(file.text) })) ?? [], [patch]);
  // A long diff is drawn again only when these change, and not with each of the details.
  const judged = useComputed(() => {
    const { review, earlier_reviews, agent: view } = agent.details.value ?? {};
    return JSON.stringify([review, earlier_reviews, view?.doubts]);
  }).value;
  const { review, earlier_reviews = [], agent: view } = useMemo(() => agent.details.peek(), [judged]) ?? {};
  const target = agent.target.value;
  useEffect(() => {
    const remark = target && patch && document.querySelector(`#diff [data-place="${CSS.escape(target)}"]`);
    if (!remark) return;
    remark.scrollIntoView({ block: "center" });
    agent.target.value = undefined;
  });
  if (!patch) return <p class="note">{trouble.value ? "It cannot be read until the daemon is back." : "Reading…"}</p>;

  // Once the agent has run again, a finding's lines may be other lines.
  const doubts = view?.doubts?.flatMap(remarksOf) ?? [];
  const isPlaced = (remark: Remark): boolean =>
    (doubts.includes(remark) || !review?.outdated) && files.some(({ path }) => path === remark.file);
  const findings = Map.groupBy([...doubts, ...(review?.findings ?? [])], (each) =>
    isPlaced(each) ? each.file : undefined,
  );
  const times = new Map<string, number>();
  let room = OPEN_LINES;
  return (
    <div id="diff">
      {/* The lines that an earlier round names have changed since. */}
      {earlier_reviews.map((round, index) => (
        <Fold key={index} agent={agent} id={`round ${index}`} class="round" heading={roundText(round, index + 1)}>
          {() => round.findings.map((finding, index) => <FindingView key={index} finding={finding} />)}
        </Fold>
      ))}
      {review && (
        <p class="verdict">
          {dotted(
            roundText(review, earlier_reviews.length && earlier_reviews.length + 1),
            review.outdated && "from before its last turn",
          )}
        </p>
      )}
      {findings.get(undefined)?.map((finding, index) => (
        <FindingView key={index} finding={finding} />
      ))}
      {patch.notes.map((note) => (
        <p key={note} class="note">
          {note}
        </p>
      ))}
      {files.length === 0 && patch.notes.length === 0 && (
        <p class="note">No changes that are neither merged nor undone.</p>
      )}
      {files.map((file) => {
        const { path, lines } = file;
        // A file appears again where someone else changed it between two of the agent's edits.
        times.set(path, (times.get(path) ?? 0) + 1);
        const id = `file ${times.get(path)} ${path}`;
        const own = findings.get(path) ?? [];
        if (own.some((remark) => placeOf(remark) === target)) agent.folds.set(id, true);
        const fits = lines.length <= room;
        if (fits) room -= lines.length;
        return (
          <FileView key={id} agent={agent} id={id} file={file} findings={own} startsOpen={fits || own.length > 0} />
        );
      })}
    </div>
  );
}
