"""The fields that are read of Waymo's protocol buffers. They are declared here, so nothing is generated or pinned."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field's name, number and type; a type in brackets is repeated. Enums are read as their numbers.
SCHEMA = {
    "Frame": "context 1 Context, timestamp_micros 2 int64, pose 3 Transform, images 4 [Image], lasers 5 [Laser], "
    "laser_labels 6 [Label], map_features 10 [MapFeature], map_pose_offset 11 Point",
    "Context": "name 1 bytes, camera_calibrations 2 [CameraCalibration], laser_calibrations 3 [LaserCalibration], "
    "stats 4 Stats",
    "Stats": "time_of_day 2 bytes, weather 4 bytes",
    "CameraCalibration": "name 1 int32, intrinsic 2 [double], extrinsic 3 Transform, width 4 int32, height 5 int32",
    "LaserCalibration": "name 1 int32, beam_inclinations 2 [double], beam_inclination_min 3 double, "
    "beam_inclination_max 4 double, extrinsic 5 Transform",
    "Transform": "transform 1 [double]",
    "Image": "name 1 int32, image 2 bytes, pose 3 Transform",
    "Laser": "name 1 int32, ri_return1 2 RangeImage",
    "RangeImage": "range_image_compressed 2 bytes, range_image_pose_compressed 4 bytes",
    # Packed floats are stored as bytes are, and NumPy reads those without a Python object for each.
    "Matrix": "data 1 bytes, shape 2 Shape",
    "Shape": "dims 1 [int32]",
    "Label": "box 1 Box, type 3 int32, id 4 bytes, camera_synced_box 12 Box",
    "Box": "x 1 double, y 2 double, z 3 double, width 4 double, length 5 double, height 6 double, heading 7 double",
    "MapFeature": "road_line 4 Line, road_edge 5 Line, crosswalk 8 Area",
    "Area": "polygon 1 [Point]",
    "Line": "polyline 2 [Point]",
    "Point": "x 1 double, y 2 double, z 3 double",
    "Scenario": "tracks 2 [Track], sdc_track_index 6 int32, map_features 8 [MapFeature]",
    "Track": "object_type 2 int32, states 3 [State]",
    "State": "x 2 double, y 3 double, length 5 float, width 6 float, heading 8 float, valid 11 bool",
}


def _pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="waymo.proto")
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        for field_name, number, kind in map(str.split, fields.split(",")):
            field: Any = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.startswith("[") else field.LABEL_OPTIONAL
            if (kind := kind.strip("[]")) in SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


POOL = _pool()
Frame: Any = message_factory.GetMessageClass(POOL.FindMessageTypeByName("Frame"))
MotionScenario: Any = message_factory.GetMessageClass(POOL.FindMessageTypeByName("Scenario"))
Matrix: Any = message_factory.GetMessageClass(POOL.FindMessageTypeByName("Matrix"))
