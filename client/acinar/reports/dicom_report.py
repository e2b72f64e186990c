"""A result as a TID 1500 structured report."""

from collections.abc import Sequence

from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from acinar.core.result import Result
from acinar.reports import coded
from acinar.reports.dicom_source import SourceImage, new_series
from acinar.slides.dicom_writer import item


def structured_report(result: Result, source: SourceImage, derived: Sequence[Dataset]) -> Dataset:
    image, model = source.dataset, result.model
    said = [(statement.names[0], statement.value) for statement in coded.statements(result)]
    said.insert(0, (codes.DCM.Conclusion, coded.conclusion(result)))
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(uid.generate_uid(None), "Whole slide"),
        algorithm_id=sr.AlgorithmIdentification(model.name, model.version, [f"sha256={model.sha256}"]),
        finding_sites=[sr.FindingSite(codes.SCT.Prostate)],
        source_images=[sr.SourceImageForMeasurementGroup.from_source_image(image)],
        measurements=[sr.Measurement(name, v.value, v.unit) for name, v in said if isinstance(v, coded.Quantity)],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(name, v) for name, v in said if not isinstance(v, coded.Quantity | str)
        ],
    )
    # TID 1501 takes evaluations in free text too, for which highdicom has no argument.
    texts = [sr.TextContentItem(name, v, "CONTAINS") for name, v in said if isinstance(v, str)]
    group[0].ContentSequence.extend(texts)
    device = sr.DeviceObserverIdentifyingAttributes(uid.generate_uid(entropy_srcs=[model.sha256]), name="Acinar")
    context = sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device))
    content = sr.MeasurementReport(context, codes.DCM.SlideMicroscopyPathologyImaging, [group])
    # Not final and not verified, which is highdicom's default, until a pathologist signs.
    report = sr.ComprehensiveSR([image, *derived], content, is_complete=True, **new_series(result, "report", 901))
    report.CodingSchemeIdentificationSequence = [
        item(CodingSchemeDesignator=coded.OWN_SCHEME, CodingSchemeName="Acinar's own concepts")
    ]
    return report
