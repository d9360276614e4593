// npm's oidc-provider on loopback, over TLS. Its one argument is a JSON file, read for each login.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";

const settings = () => JSON.parse(readFileSync(process.argv[2]));
const { library, port, tls, clients } = settings();
const { default: Provider } = await import(library);

const provider = new Provider(`https://127.0.0.1:${port}`, {
  clients,
  claims: { openid: ["sub"], profile: ["preferred_username", "groups", "realm_access"] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } }, // its pages load a font from the internet
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...settings().people[sub] }) }),
});

async function logIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><input name="who" aria-label="Who"></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("who");
  if (!(accountId in settings().people)) {
    return provider.interactionFinished(request, response, { error: "access_denied" });
  }
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
createServer({ cert: readFileSync(tls.certificate), key: readFileSync(tls.private_key) }, (request, response) =>
  (request.url.startsWith("/interaction/") ? logIn : serve)(request, response),
).listen(port, "127.0.0.1");
