import { z } from "zod";
import { readSettings, resolvePath, userHome } from "../config/settings-files.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { parse } from "../schemas/parse.ts";
import { folderThere } from "./send-release.ts";

/** How long a new pod waits for its first connection. */
const FIRST_STAY_S = 600;
/** An ended Job stays long enough for its reason to be read. */
const ENDED_JOB_S = 5;
export const CONTAINER = "deleg8";

const template = z.looseObject({
  metadata: z.looseObject({ labels: z.record(z.string(), z.string()).optional() }).optional(),
  spec: z.looseObject({
    containers: z.array(z.looseObject({ image: z.string() })).min(1),
    initContainers: z.array(z.unknown()).default([]),
  }),
});

/** The pod's main process. The relay keeps moving the time in `stay-until`, so a pod that nobody uses ends by itself. */
function mainScript(owner: string): string {
  return `trap exit TERM
first=$(($(date +%s) + ${FIRST_STAY_S}))
while [ "$(date +%s)" -lt "$(cat ${folderThere(owner)}/stay-until 2>/dev/null || echo $first)" ]; do sleep 1; done`;
}

/** A Job made from the user's pod template. `owner` names this daemon's folder in the pod. */
export function jobManifest(pod: string, labels: Record<string, string>, owner: string, env: Env): object {
  const file = resolvePath(pod, userHome(env), env);
  const written = readSettings(file);
  if (!written)
    throw new Refusal(
      "bad_settings",
      `The pod template ${file} is missing or empty. See examples/kubernetes/pod.yaml.`,
      file,
    );
  const { metadata, spec } = parse(template, Bun.YAML.parse(written), file);
  const [first, ...others] = spec.containers;
  const main = { ...first, name: CONTAINER, command: ["sh", "-c", mainScript(owner)], args: undefined };
  // In this form the cluster ends a sidecar when the main container has ended.
  const initContainers = [...spec.initContainers, ...others.map((other) => ({ ...other, restartPolicy: "Always" }))];
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { generateName: "deleg8-", labels },
    spec: {
      // A new pod would have none of the old one's files.
      backoffLimit: 0,
      ttlSecondsAfterFinished: ENDED_JOB_S,
      template: {
        metadata: { annotations: metadata?.annotations, labels: { ...metadata?.labels, ...labels } },
        spec: {
          automountServiceAccountToken: false,
          ...spec,
          restartPolicy: "Never",
          initContainers,
          containers: [main],
        },
      },
    },
  };
}
