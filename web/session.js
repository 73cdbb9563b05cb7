// Signing in and out. The token is kept for this tab only, and never in a cookie or an address.
import { Api, messageOf } from "./api.js";
import { find, setText } from "./dom.js";
import { recall, remember } from "./storage.js";

let leaving = false;

/**
 * Starting afresh is the one sure way to leave nothing of what the token could see.
 * @param {string | null} reason
 */
function signOut(reason) {
  // The reload cuts off the other requests' replies, whose reasons would then replace the true one.
  if (leaving) return;
  leaving = true;
  remember("sessionStorage", "token", null);
  remember("sessionStorage", "farewell", reason);
  location.reload();
}

/** @returns {Promise<string>} a token that the daemon knows */
function askForToken() {
  const form = find("sign-in", HTMLFormElement);
  const input = find("token", HTMLInputElement);
  const complaint = find("sign-in-error", HTMLElement);
  form.hidden = false;
  input.focus();
  setText(complaint, recall("sessionStorage", "farewell") ?? "");
  remember("sessionStorage", "farewell", null);
  return new Promise((resolve) => {
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      const token = input.value.trim();
      setText(complaint, "");
      try {
        if (!/^[!-~]{1,256}$/.test(token)) throw new Error("a token is one word of ASCII; copy it again");
        await new Api(token).get("host");
        form.reset();
        form.hidden = true;
        resolve(token);
      } catch (error) {
        setText(complaint, `Not signed in: ${messageOf(error)}`);
        input.select();
      }
    });
  });
}

export async function signIn() {
  const token = recall("sessionStorage", "token") ?? await askForToken();
  remember("sessionStorage", "token", token);
  const button = find("sign-out", HTMLButtonElement);
  button.hidden = false;
  button.addEventListener("click", () => signOut(null));
  return new Api(token, (message) => signOut(`Signed out: ${message}`));
}
