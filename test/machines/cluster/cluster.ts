import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../support/scratch.ts";
import { prepareBackends } from "../backends.ts";

const folder = process.env.DELEG8_CLUSTER;
if (!folder) throw new Error("Run this with test/machines/cluster/run.sh, which starts the cluster.");
const examples = join(packageRoot, "examples", "kubernetes");
export const SIDECAR = { name: "sidecar", image: "localhost/agents:1" };

/** As the cluster's administrator. deleg8 itself has only the example Role. */
export function kubectl(...args) {
  const options = { encoding: "utf8", stdio: "pipe" };
  return execFileSync("kubectl", [`--kubeconfig=${folder}/admin.json`, ...args], options).trim();
}

export function restartApiServer() {
  execFileSync("setpriv", ["--reuid", `${statSync(folder).uid}`, "sh", "-c", "echo >restart"], { cwd: folder });
}

/** Adds a container that never ends to each new pod of a namespace, as a service mesh does. */
export function injectSidecars(namespace) {
  const [key, cert] = ["key", "crt"].map((kind) => join(folder, `webhook.${kind}`));
  const about = ["-subj", "/CN=webhook", "-addext", "subjectAltName=IP:127.0.0.1"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, ...about], {
    stdio: "pipe",
  });
  const patch = btoa(JSON.stringify([{ op: "add", path: "/spec/containers/-", value: SIDECAR }]));
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    tls: { key: Bun.file(key), cert: Bun.file(cert) },
    async fetch(sent) {
      const { request, ...review } = await sent.json();
      return Response.json({ ...review, response: { uid: request.uid, allowed: true, patchType: "JSONPatch", patch } });
    },
  });
  const webhook = {
    name: "sidecar.example.com",
    clientConfig: { url: server.url.href, caBundle: readFileSync(cert, "base64") },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"] }],
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
  };
  const kind = { apiVersion: "admissionregistration.k8s.io/v1", kind: "MutatingWebhookConfiguration" };
  const file = join(folder, "webhook.json");
  writeFileSync(file, JSON.stringify({ ...kind, metadata: { name: "sidecar" }, webhooks: [webhook] }));
  kubectl("create", `--filename=${file}`);
  return {
    [Symbol.dispose]() {
      kubectl("delete", `--filename=${file}`);
      server.stop(true);
    },
  };
}

/** Gives a world's kubectl what it would have inside a pod: no kubeconfig, but two variables and a mounted account. */
export function kubectlInPod(world) {
  const account = "/var/run/secrets/kubernetes.io/serviceaccount";
  const script = `#!/bin/sh
unset KUBECONFIG
export KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=6443
exec unshare --mount sh -ec '
  mount -t tmpfs tmpfs /run; mkdir -p ${account}
  printf user-token >${account}/token; cp ${folder}/certificates/apiserver.crt ${account}/ca.crt
  exec "$@"' sh ${Bun.which("kubectl")} "$@"
`;
  const file = join(world.root, "bin", "kubectl");
  writeFileSync(file, script, { mode: 0o755 });
  return { [Symbol.dispose]: () => rmSync(file) };
}

/**
 * Gives a world a namespace of its own, and the example template with the machine's programs mounted in place of an
 * image. Neither the world's files nor deleg8's are in a pod.
 */
export async function joinCluster(world, backends) {
  const namespace = `test-${crypto.randomUUID().slice(0, 8)}`;
  const inside = (...args) => kubectl(`--namespace=${namespace}`, ...args);
  const home = join(folder, namespace);
  mkdirSync(home);
  const keys = await prepareBackends(backends, home, world.model.url);
  delete keys.CLAUDE_CODE_TMPDIR;
  kubectl("create", "namespace", namespace);
  inside("create", `--filename=${examples}/role.yaml`);
  inside("create", "rolebinding", "deleg8", "--role=deleg8", "--user=user");
  inside(
    "create",
    "secret",
    "generic",
    "deleg8-keys",
    ...Object.entries(keys).map(([name, value]) => `--from-literal=${name}=${value}`),
  );
  world.env.KUBECONFIG = join(folder, "user.json");

  /** Writes the template, after `change`, and gives the machine for the config. */
  function machine({ max_pods, ...settings } = {}, change = () => {}) {
    const template = Bun.YAML.parse(readFileSync(join(examples, "pod.yaml"), "utf8"));
    const { spec } = template;
    const [main] = spec.containers;
    const mounts = { "/usr": "/usr", "/tools": join(folder, "tools"), "/settings": home };
    for (const [mountPath, path] of Object.entries(mounts)) {
      spec.volumes.push({ name: mountPath.slice(1), hostPath: { path } });
      main.volumeMounts.push({ name: mountPath.slice(1), mountPath });
    }
    Object.assign(main, { image: "localhost/agents:1", resources: { requests: { cpu: "100m" } } });
    main.env.push({ name: "PATH", value: "/tools:/tools/node_modules/.bin:/usr/local/bin:/usr/bin" });
    spec.initContainers = [{ ...main, name: "settings", command: ["sh", "-c", "cp -r /settings/.[a-z]* ~"] }];
    // The scripted model is on the nodes' loopback.
    Object.assign(spec, { hostNetwork: true, terminationGracePeriodSeconds: 1 });
    change(spec);
    const pod = join(world.root, "pod.yaml");
    writeFileSync(pod, Bun.YAML.stringify(template));
    return { kubernetes: { context: "test", namespace, pod, max_pods }, ...settings };
  }
  const pods = () => JSON.parse(inside("get", "pods", "--output=json")).items;
  return { namespace, kubectl: inside, machine, pods };
}
