import { z } from "zod";
import { oneLine } from "../text.ts";
import { CONTAINER } from "./job-manifest.ts";

// What `kubectl get` says of Jobs and their pods.

/** A container that waits for one of these reasons is on its way. */
const STARTING = /^(ContainerCreating|PodInitializing)$/;

const reason = z.object({ reason: z.string(), message: z.string() }).partial();
const terminated = reason.extend({ exitCode: z.int() });
const container = z.object({ name: z.string(), state: z.object({ waiting: reason, terminated }).partial() });
const containers = z.array(container).default([]);
export const listing = z.object({
  items: z.array(
    z.object({
      kind: z.string(),
      metadata: z.object({
        name: z.string(),
        deletionTimestamp: z.string().optional(),
        ownerReferences: z.array(z.object({ name: z.string() })).default([]),
      }),
      status: reason.extend({
        phase: z.string().optional(),
        failed: z.int().optional(),
        succeeded: z.int().optional(),
        conditions: z.array(reason.extend({ type: z.string(), status: z.string() })).default([]),
        initContainerStatuses: containers,
        containerStatuses: containers,
      }),
    }),
  ),
});
type ClusterObject = z.infer<typeof listing>["items"][number];

/** Of deleg8's own container in a pod, once that has ended. */
export function exitCodeOf({ status }: ClusterObject): number | undefined {
  return status.containerStatuses.find(({ name }) => name === CONTAINER)?.state.terminated?.exitCode;
}

export function isOver({ metadata, status }: ClusterObject): boolean {
  return (
    !!(metadata.deletionTimestamp || status.failed || status.succeeded) || /Succeeded|Failed/.test(`${status.phase}`)
  );
}

export function whyNotRunning({ status }: ClusterObject): string | undefined {
  const unscheduled = status.conditions.find(({ type, status }) => type === "PodScheduled" && status === "False");
  const states = [...status.initContainerStatuses, ...status.containerStatuses].map(({ state }) => state);
  const found =
    unscheduled ??
    states.find(({ terminated }) => terminated?.exitCode)?.terminated ??
    states.find(({ waiting }) => waiting?.reason && !STARTING.test(waiting.reason))?.waiting ??
    (status.reason ? status : undefined);
  return found && oneLine(`${found.reason}: ${found.message ?? ""}`, 400);
}
