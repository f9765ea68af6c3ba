//! Functions that AWS-LC links but does not declare in its public headers.

/// Declares internal functions by their names in AWS-LC's source. The prefix carries the pinned
/// version of aws-lc-sys, so any other version fails to link: check the prototypes before
/// changing it.
macro_rules! aws_lc_internal {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        unsafe extern "C" {$(
            #[link_name = concat!("aws_lc_0_48_0_", stringify!($name))]
            fn $name($($argument: $type),*) $(-> $result)?;
        )*}
    };
}
pub(crate) use aws_lc_internal;
