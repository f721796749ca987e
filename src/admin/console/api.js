// Calls the admin API. The key lives in this module's memory and nowhere else.

const READ_TIMEOUT_MS = 60_000;

let key = null;

// Who is signed in. This only hides what the server would refuse.
export const caller = { role: "", scope: "", mayChange: false, seesNode: false };

// `code` is the server's, or "no-answer" if it is unknown whether the call ran.
export class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

async function send(path, input, credential, signal) {
  let response, reply;
  try {
    response = await fetch(`../v1/${path}`, {
      method: input ? "POST" : "GET",
      headers: { Authorization: `Bearer ${credential}`, "Content-Type": "application/json" },
      body: input && JSON.stringify(input, (_, value) => (value === "" ? undefined : value)),
      redirect: "error",
      signal,
    });
    reply = await response.json();
  } catch {
    throw new Refusal("no-answer", "kvseal did not answer; check that it runs and can be reached");
  }
  if (response.ok) return reply;
  throw new Refusal(reply.error?.code ?? "no-answer", reply.error?.message ?? `HTTP ${response.status}`);
}

// Waits for as long as the server takes. Members of `input` that are "" are left out.
export async function act(path, input, signal) {
  const used = key;
  if (!used) throw new Refusal("unknown-key", "you are signed out");
  try {
    return await send(path, input, used, signal);
  } catch (error) {
    if (error.code === "unknown-key" && key === used) signOut("Your key has expired or was revoked.");
    throw error;
  }
}

// For calls that change nothing, and so can be given up.
export const read = (path, input) => act(path, input, AbortSignal.timeout(READ_TIMEOUT_MS));

export async function signIn(credential) {
  if (!/^[!-~]+$/.test(credential)) throw new Refusal("invalid", "a key has no spaces or accents");
  const who = await send("whoami", undefined, credential, AbortSignal.timeout(READ_TIMEOUT_MS));
  if (who.role === "member")
    throw new Refusal("denied", "that key is for calling models; the console needs an admin key");
  key = credential;
  Object.assign(caller, { id: "" }, who, { mayChange: who.role !== "auditor", seesNode: !who.scope });
}

export function signOut(reason) {
  key = null;
  dispatchEvent(new CustomEvent("signedout", { detail: reason }));
}
