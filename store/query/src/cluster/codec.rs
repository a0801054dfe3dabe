//! Sends a table to the scheduler as a list of files. No credentials are sent with it.

use std::any::Any;
use std::sync::Arc;

use ballista_core::serde::BallistaLogicalExtensionCodec;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, plan_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;

use datafusion::logical_expr::{Extension, LogicalPlan};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use index::TABLES;

use crate::sql::ParquetFiles;

#[derive(Debug, Default)]
pub(super) struct Codec(BallistaLogicalExtensionCodec);

fn external(error: serde_json::Error) -> DataFusionError {
    DataFusionError::External(error.into())
}

impl LogicalExtensionCodec for Codec {
    fn try_decode(&self, bytes: &[u8], inputs: &[LogicalPlan], context: &TaskContext) -> Result<Extension> {
        self.0.try_decode(bytes, inputs, context)
    }

    fn try_encode(&self, node: &Extension, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.try_encode(node, bytes)
    }

    fn try_decode_table_provider(
        &self,
        bytes: &[u8],
        _: &TableReference,
        schema: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        let (name, files): (String, _) = serde_json::from_slice(bytes).map_err(external)?;
        let table = TABLES
            .into_iter()
            .find(|table| table.name == name && table.columns.len() == schema.fields().len());
        let table =
            table.ok_or_else(|| plan_datafusion_err!("the cluster runs another release of harmonyrun"))?;
        Ok(Arc::new(ParquetFiles { table, files }))
    }

    fn try_encode_table_provider(
        &self,
        name: &TableReference,
        table: Arc<dyn TableProvider>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let ParquetFiles { table, files } = (table.as_ref() as &dyn Any)
            .downcast_ref()
            .ok_or_else(|| plan_datafusion_err!("{name} cannot be read on a cluster; leave out --cluster"))?;
        serde_json::to_writer(bytes, &(table.name, files)).map_err(external)
    }
}
