"""The worklist, with uploads and their progress."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import streamlit as st
from acinar.core.errors import InputError
from acinar.core.rules import Guideline, Specimen
from acinar.reports.signature import Signature
from acinar.slides.discovery import find_slides
from acinar_server.jobs.intake import Details
from acinar_server.review.rights import Right
from acinar_server.review.worklist import Shown, under_way, worklist
from acinar_server.runs.learning import live_model

from acinar_dashboard.markup import part
from acinar_dashboard.pages.showing import note, problems_shown, table, time_text
from acinar_dashboard.pages.visit import Visit

_PAGE_ROWS = 20


def show(visit: Visit) -> None:
    visit.viewed("list of jobs", "worklist")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        search = st.text_input("Search", placeholder="Case or job id", max_chars=128)
        shown: Any = st.segmented_control("Show", get_args(Shown), default="All") or "All"
        page = st.number_input("Page", 1, 1_000_000, width=130, key=f"page {shown} {search}")
    if visit.may(Right.UPLOAD):
        with st.expander("Upload slides"), problems_shown():
            _upload(visit)
    with visit.store.engine.connect() as db:
        waiting = under_way(db, 0)[1]
        rows, total = worklist(db, search, shown, (page - 1) * _PAGE_ROWS, _PAGE_ROWS)
    visit.refreshing(lambda: _progress(visit, waiting), 2 if waiting else 10)
    with st.container(gap=None):
        st.html(part("worklist_head"))
        for row in rows:
            signed = row.signature and Signature.model_validate_json(row.signature)
            with st.container(horizontal=True, vertical_alignment="center", gap=None, wrap=False):
                st.page_link(visit.pages["case"], label="**Open**", query_params={"job": row.id}, width=75)
                st.html(part("worklist_row", row, signed, time_text(row.created_s)))
    st.caption(f"Showing {len(rows)} of {total:,} slides. Unsigned ones come first: not graded, then by AI grade.")


def _progress(visit: Visit, waiting_before: int) -> None:
    with visit.store.engine.connect() as db:
        first, waiting = under_way(db, 5)
    if waiting != waiting_before:
        st.rerun()
    if waiting:
        rows = ([job.case_id or "No case", job.state, f"{job.progress:.0%}", job.problem] for job in first)
        table([f"Being graded: {waiting:,}", "State", "Progress", ""], rows)


def _upload(visit: Visit) -> None:
    # A new key empties the form, which must happen only once the slides are in.
    with st.form(f"upload {st.session_state.setdefault('uploads', 0)}", border=False):
        uploads = st.file_uploader("Slide files, or all files of a DICOM slide", accept_multiple_files=True)
        with st.container(horizontal=True):
            case_id = st.text_input("Case", max_chars=128).strip()
            specimen, guideline = st.selectbox("Specimen", Specimen), st.selectbox("Guideline", Guideline)
            mpp = st.number_input("µm per pixel, to override the file's", value=None, format="%.4f")
        if not st.form_submit_button("Grade", type="primary"):
            if accepted := st.session_state.get("accepted"):
                note("success", f"Slides accepted in the last upload: {accepted}")
            return
    details = Details(case_id=case_id, specimen=specimen, guideline=guideline, mpp=mpp)
    live_model(visit.store, visit.config, details.specimen)  # or the job would wait for ever
    with visit.on_disk(uploads) as paths:
        if not (sources := find_slides(paths)):
            raise InputError("Choose a slide first.")
        for source in sources:
            with visit.site.intake.draft(visit.caller.name, details) as draft:
                for path in source.dicom_files or [source.path]:
                    draft.write(_chunks(path), path.suffix, path.stat().st_size)
                draft.submit()
    st.session_state.update(uploads=st.session_state["uploads"] + 1, accepted=len(sources))
    st.rerun()


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(2**22), b"")
