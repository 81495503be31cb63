#include "weft/interop/dlpack.hpp"

#include "support.hpp"

namespace weft::test { namespace {

// Another library's [2, 3] tensor, which starts at the second number.
struct DLPack : testing::Test {
  Cpu dev;
  float numbers[7] = {9, 0, 1, 2, 3, 4, 5};
  std::int64_t shape[2] = {2, 3};
  int deletions = 0;
  DLManagedTensor lent{{numbers, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, sizeof(float)},
                       &deletions,
                       [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
};

TEST_F(DLPack, AnImportIsDeletedWithItsLastView) {
  Floats column = select(from_dlpack<Shape<dyn, 3>>(dev, &lent), 1, 2);
  EXPECT_THAT(values(column), near({2, 5}));
  assign(column, 7);
  EXPECT_EQ(numbers[6], 7);
  EXPECT_EQ(deletions, 0);
  column = Floats();
  EXPECT_EQ(deletions, 1);
  EXPECT_EQ(dev.memory().used_bytes, 0);
}

TEST_F(DLPack, AnExportOutlivesItsTensorAndDevice) {
  DLManagedTensor* managed = to_dlpack(transpose(tensor<Shape<2, 3>, double>(Cpu(), {0, 1, 2, 3, 4, 5}), 0, 1));
  const DLTensor& seen = managed->dl_tensor;
  EXPECT_EQ(seen.dtype.code, kDLFloat);
  EXPECT_EQ(seen.dtype.bits, 64);
  EXPECT_THAT(std::vector(seen.shape, seen.shape + seen.ndim), testing::ElementsAre(3, 2));
  EXPECT_THAT(std::vector(seen.strides, seen.strides + seen.ndim), testing::ElementsAre(1, 3));
  EXPECT_THAT(values(from_dlpack<double>(dev, managed)), near({0, 3, 1, 4, 2, 5}));
}

TEST_F(DLPack, ARoundTripSharesAndFrees) {
  const auto trip = [&]<class T>(const Tensor<AnyShape, T>& x) {
    const auto back = from_dlpack<T>(dev, to_dlpack(x));
    EXPECT_EQ(back.shape(), x.shape());
    EXPECT_EQ(back.data() == x.data(), x.numel() > 0);
  };
  trip(ones<bool>(dev, Extents{2}));
  trip(ones<bfloat16>(dev, Extents{}));
  trip(ones<std::int64_t>(dev, Extents{0, 3}));
  EXPECT_EQ(dev.memory().used_bytes, 0);
}

TEST_F(DLPack, ATapeIsSafeFromTheOtherLibrarysWrites) {
  const Floats imported = from_dlpack(dev, &lent);
  const Floats exported = ones(dev, {2, 3});
  DLManagedTensor* managed = to_dlpack(exported);
  const Floats x = ones(dev, {2, 3});
  Tape tape;
  tape.watch(x);
  const auto y = sum(x * imported * exported);
  numbers[1] = *static_cast<float*>(managed->dl_tensor.data) = 100;
  numbers[2] = static_cast<float*>(managed->dl_tensor.data)[1] = 100;
  EXPECT_THAT(values(tape.backward(y)[x]), near({0, 1, 2, 3, 4, 5}));
  managed->deleter(managed);
}

TEST_F(DLPack, ConstMemoryStaysConst) {
  const Floats x = from_dlpack(dev, &lent, {.read_only = true});
  EXPECT_FAILS("const memory", assign(x, 0));
  EXPECT_FAILS("to_dlpack: the tensor [2, 3] wraps const memory", static_cast<void>(to_dlpack(x)));
}

TEST_F(DLPack, ARefusedImportIsNotDeleted) {
  const auto changed = [&](auto change) {
    DLManagedTensor copy = lent;
    change(copy.dl_tensor);
    return error_of([&] { from_dlpack(dev, &copy); });
  };
  using testing::HasSubstr;
  std::int64_t backwards[2] = {3, -1};
  EXPECT_THAT(changed([](DLTensor& t) { t.device.device_type = kDLCUDA; }), HasSubstr("device type 2"));
  EXPECT_THAT(changed([](DLTensor& t) { t.ndim = 9; }), HasSubstr("the rank is 9"));
  EXPECT_THAT(changed([](DLTensor& t) { t.dtype.lanes = 4; }), HasSubstr("4 lanes"));
  EXPECT_THAT(changed([](DLTensor& t) { t.byte_offset = 1; }), HasSubstr("not aligned"));
  EXPECT_THAT(changed([](DLTensor& t) { t.data = nullptr; }), HasSubstr("is null"));
  EXPECT_THAT(changed([&](DLTensor& t) { t.strides = backwards; }), HasSubstr("not negative"));
  EXPECT_FAILS("are not int32", from_dlpack<int>(dev, &lent));
  EXPECT_FAILS("from_dlpack: [2, 3] is not [6]", from_dlpack<Shape<6>>(dev, &lent));
  EXPECT_FAILS("is null", from_dlpack(dev, nullptr));
  EXPECT_EQ(deletions, 0);
}

#ifdef DLPACK_MAJOR_VERSION

TEST_F(DLPack, TheVersionedFormCarriesTheReadOnlyFlag) {
  const Floats x = tensor<Shape<3>>(dev, {0, 1, 2});
  DLManagedTensorVersioned* managed = to_dlpack_versioned(expand(x, {2, 3}), {.read_only = true});
  EXPECT_EQ(managed->version.major, DLPACK_MAJOR_VERSION);
  EXPECT_EQ(managed->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  const Floats back = from_dlpack(dev, managed);
  EXPECT_THAT(values(back), near({0, 1, 2, 0, 1, 2}));
  EXPECT_FAILS("const memory", assign(select(back, 0, 0), 7));

  assign(from_dlpack(to_dlpack_versioned(x)), 7);
  EXPECT_THAT(values(x), near({7, 7, 7}));
}

TEST_F(DLPack, AnotherMajorVersionIsRefused) {
  DLManagedTensorVersioned later{{DLPACK_MAJOR_VERSION + 1, 0}, nullptr, nullptr, 0, lent.dl_tensor};
  EXPECT_FAILS("the tensor is of DLPack", from_dlpack(dev, &later));
}

#endif

}}  // namespace weft::test
