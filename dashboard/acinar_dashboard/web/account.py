"""Signing in and out: by OIDC if a provider is configured, and otherwise by token."""

import secrets
from typing import Any

from acinar.core.result import NOTICE
from acinar_server.config import Oidc
from acinar_server.errors import RoleError, TokenError
from acinar_server.logs import event
from acinar_server.store.sign_ins import sign_in, sign_out
from acinar_server.store.tokens import Caller, Role, caller_of
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route

from acinar_dashboard.markup import TEMPLATES
from acinar_dashboard.site import COOKIE, SIGN_IN, Site

# Someone with several roles gets the first, so a study's reader stays blind whatever else they are.
_PRECEDENCE = (Role.READER, Role.PATHOLOGIST, Role.ADMIN, Role.VALIDATOR)


def account_routes(site: Site) -> Mount:
    store, settings = site.store, site.config.dashboard

    def form(problem: str = "") -> Response:
        page = TEMPLATES.get_template("sign_in.html").render(problem=problem, has_oidc=settings.oidc, notice=NOTICE)
        return HTMLResponse(page, 401 if problem else 200)

    def admitted(request: Request, caller: Caller, token: str | None = None) -> Response:
        response, secret = RedirectResponse("/", 303), sign_in(store, caller, settings.sign_in_hours, token)
        response.set_cookie(COOKIE, secret, httponly=True, secure=request.url.scheme == "https")
        return response

    async def by_token(request: Request) -> Response:
        if request.method != "POST" or settings.oidc:
            return form()
        token = str((await request.form(max_files=0, max_fields=4)).get("token", "")).strip()
        try:
            return await run_in_threadpool(lambda: admitted(request, caller_of(store, token), token))
        except TokenError:
            return form("The token is unknown or was revoked.")
        except RoleError as error:
            return form(str(error))

    def leave(request: Request) -> Response:
        sign_out(store, request.cookies.get(COOKIE, ""))
        (response := RedirectResponse(SIGN_IN, 303)).delete_cookie(COOKIE)
        return response

    routes = [Route("/sign-in", by_token, methods=["GET", "POST"]), Route("/sign-out", leave)]
    if oidc := settings.oidc:
        provider = _provider(oidc)

        async def by_provider(request: Request) -> Response:
            try:
                if not request.query_params:
                    onward: Response = await provider.authorize_redirect(request, str(request.url.replace(query="")))
                    return onward
                claims = (await provider.authorize_access_token(request))["userinfo"]
                return await run_in_threadpool(admitted, request, _caller(oidc, claims))
            except RoleError as error:
                return form(str(error))
            except Exception as error:  # the network, the protocol and the signature each have their own kinds
                event("sign_in_failed", error)
                return form("The identity provider cannot be reached, or did not confirm who you are.")

        routes.append(Route("/oidc", by_provider))
    state = Middleware(SessionMiddleware, secrets.token_hex(32), "acinar_oidc", max_age=600, path="/account")
    return Mount("/account", routes=routes, middleware=[state])


def _provider(oidc: Oidc) -> Any:
    from authlib.integrations.starlette_client import OAuth

    return OAuth().register(
        "provider",
        client_id=oidc.client_id,
        client_secret=oidc.client_secret_file.read_text().strip(),
        server_metadata_url=f"{oidc.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid profile email", "code_challenge_method": "S256"},
    )


def _caller(oidc: Oidc, claims: dict[str, Any]) -> Caller:
    name, groups = claims.get(oidc.name_claim), claims.get(oidc.role_claim) or []
    given = {oidc.roles.get(str(group)) for group in (groups if isinstance(groups, list) else [groups])}
    role = next((role for role in _PRECEDENCE if role.value in given), None)
    if not (role and isinstance(name, str) and name.isprintable() and name[:1] not in ("", "(")):
        raise RoleError("Your account has no name or no role in Acinar. Ask its administrator.")
    return Caller(name, role)
