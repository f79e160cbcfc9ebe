import { useComputed } from "@preact/signals";
import { Fragment, type VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { FilePatch } from "../../../registry/schemas/page.ts";
import type { MergedFinding } from "../../../registry/schemas/review.ts";
import { counted, dotted } from "../../cli/words.ts";
import type { AgentState } from "./agent-state.ts";
import { isDaemonAway, NoAnswer, pause } from "./api.ts";
import { type DiffFile, type DiffLine, readFile } from "./diff-files.ts";
import { trouble, whileVisible } from "./live.ts";
import { FindingView, Fold, Path } from "./parts.tsx";
import { errorText, spaced } from "./wording.ts";

/** Files start open until this many lines are on show, and a long file opens by this many at a time. */
const OPEN_LINES = 2000;
/** A diff reads the disk, so a running agent's is fetched no more often than this. */
const DIFF_MS = 3000;
const SIGNS = { added: "+", removed: "−", same: "", hunk: "" };

/** The last of its lines that the diff shows. */
function lineOf(finding: MergedFinding, lines: DiffLine[]): DiffLine | undefined {
  const [first = 0, last = first] = finding.lines;
  return lines.findLast(({ after }) => after !== undefined && after >= first && after <= last);
}

function Lines({ lines, findings }: { lines: DiffLine[]; findings: MergedFinding[] }): VNode {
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
  findings: MergedFinding[];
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
      {[...labels, cut ? "too long to show" : [], findings.length ? counted(findings.length, "finding") : []]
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

export function DiffTab({ agent }: { agent: AgentState }): VNode {
  useCurrentDiff(agent);
  const patch = agent.patch.value;
  const files = useMemo(() => patch?.files.map((file) => ({ ...file, ...readFile(file.text) })) ?? [], [patch]);
  const reviewed = useComputed(() => JSON.stringify(agent.details.value?.review)).value;
  const review = useMemo(() => agent.details.peek()?.review, [reviewed]);
  if (!patch) return <p class="note">{trouble.value ? "It cannot be read until the daemon is back." : "Reading…"}</p>;

  // Once the agent has run again, a finding's lines may be other lines.
  const isPlaced = ({ file }: MergedFinding): boolean => !review?.outdated && files.some(({ path }) => path === file);
  const findings = Map.groupBy(review?.findings ?? [], (finding) => (isPlaced(finding) ? finding.file : undefined));
  const times = new Map<string, number>();
  let room = OPEN_LINES;
  return (
    <div id="diff">
      {review && (
        <p class="verdict">
          {dotted(
            `Review: ${spaced(review.verdict)}`,
            counted(review.findings.length, "finding"),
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
        const fits = lines.length <= room;
        if (fits) room -= lines.length;
        return (
          <FileView key={id} agent={agent} id={id} file={file} findings={own} startsOpen={fits || own.length > 0} />
        );
      })}
    </div>
  );
}
