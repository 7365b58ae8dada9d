//! The MCP server, for every revision and transport. It keeps nothing between requests.

mod built_in;
mod listing;
mod resources;
mod tasks;
mod wait;

use std::sync::Arc;

use axum::http::request::Parts;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::*,
    service::{NotificationContext, RequestContext, SubscriptionContext},
};
use serde_json::{Value, json};

use crate::{
    catalog::Arguments,
    model::{FILES_KEY, JobState, JobView, Refusal, RefusalKind, TaskUri, User, text},
    service::{Call, Detail, Service},
};
use listing::TEXTS;

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

#[derive(Clone)]
pub struct Server {
    service: Arc<Service>,
    /// Set for a socket, where the kernel names the user. Over HTTP each request names its own.
    peer: Option<User>,
}

impl Server {
    pub fn new(service: Arc<Service>, peer: Option<User>) -> Self {
        Self { service, peer }
    }

    /// The caller, if they are enabled and within their rate.
    fn user(&self, context: &Context) -> Answer<User> {
        let user = self.caller(context)?;
        self.service.admit_request(&user).map_err(protocol_error)?;
        Ok(user)
    }

    fn caller(&self, context: &Context) -> Answer<User> {
        let of_request = || context.extensions.get::<Parts>()?.extensions.get::<User>();
        let user = self.peer.as_ref().or_else(of_request).cloned();
        user.ok_or_else(|| ErrorData::invalid_request("The request names no user.", None))
    }

    /// `None` if there is no such tool.
    async fn start_job(
        &self,
        user: &User,
        tool: &str,
        mut arguments: Arguments,
        context: &mut Context,
    ) -> Result<Option<JobView>, Refusal> {
        let names = TEXTS.job_options.properties.keys();
        let options = TEXTS
            .job_options
            .check(names.filter_map(|name| arguments.shift_remove_entry(name)).collect())?;
        let files = context.meta.remove(FILES_KEY).unwrap_or(json!({}));
        let call = Call {
            tool: tool.to_owned(),
            arguments,
            files: serde_json::from_value(files)
                .map_err(|error| Refusal::invalid(format!("{FILES_KEY}: {error}.")))?,
            priority: serde_json::from_value(options["priority"].clone()).unwrap_or_default(),
            rerun: options["rerun"] == true,
        };
        let Some(job) = self.service.submit(user, call).await? else {
            return Ok(None);
        };
        wait::for_job(&self.service, user, &job, &options, context).await?;
        self.service.view(user, &job, Detail::Result).await.map(Some)
    }

    async fn view_task(
        &self,
        method: &str,
        task: &str,
        detail: Detail,
        context: &Context,
    ) -> Answer<JobView> {
        let (user, job) = (self.user(context)?, tasks::job_id(task).map_err(protocol_error)?);
        let view = self.service.view(&user, &job, detail).await;
        self.service.note(self.service.entry(&user, method, Some(job), view.as_ref().err()));
        view.map_err(protocol_error)
    }

    async fn unknown_tool(&self, user: &User, name: &str) -> ErrorData {
        let offers = self.service.offers(user).await.unwrap_or_default();
        let known = text::list(offers.iter().map(|offer| &offer.name));
        let (name, warning) =
            (text::shorten(name, 64), self.service.rules_warning().unwrap_or_default());
        ErrorData::invalid_params(
            format!("There is no tool {name:?}. Those that start tasks are: {known}. {warning}"),
            None,
        )
    }
}

/// Some clients show the model only the text, and others only the structured part, so both say it all.
fn job_result(view: &JobView) -> CallToolResult {
    match view.state {
        JobState::Failed => CallToolResult::structured_error(json!(view)),
        _ => CallToolResult::structured(json!(view)),
    }
}

fn refused(refusal: Refusal) -> CallToolResult {
    CallToolResult::structured_error(json!({"failure": refusal}))
}

/// For the methods that have no result in which to refuse.
fn protocol_error(refusal: Refusal) -> ErrorData {
    let data = Some(json!(refusal));
    match refusal.kind {
        RefusalKind::Unavailable | RefusalKind::QuotaExceeded => {
            ErrorData::internal_error(refusal.message, data)
        }
        _ => ErrorData::invalid_params(refusal.message, data),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_resources()
            .enable_tasks();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("fumehood", env!("CARGO_PKG_VERSION")))
            .with_instructions(&TEXTS.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListToolsResult> {
        let user = self.user(&context)?;
        let tools = listing::tools(self.service.offers(&user).await.map_err(protocol_error)?);
        Ok(ListToolsResult::with_all_items(tools).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        mut context: Context,
    ) -> Answer<CallToolResponse> {
        let user = self.caller(&context)?;
        if let Err(refusal) = self.service.admit_request(&user) {
            return Ok(refused(refusal).into());
        }
        let arguments = call.arguments.unwrap_or_default();
        let named_job = text_argument(&arguments, "task_id").and_then(|id| id.parse().ok());
        if let Some(tool) = TEXTS.tools.get(&*call.name) {
            let answer = async {
                built_in::call(
                    &self.service,
                    &user,
                    &call.name,
                    tool.schema.check(arguments)?,
                    &context,
                )
                .await
            };
            let answer = answer.await;
            let entry = self.service.entry(&user, &call.name, named_job, answer.as_ref().err());
            match &*call.name {
                "cancel_task" | "delete_task" | "read_task_file" => {
                    self.service.record(entry).await
                }
                _ => self.service.note(entry),
            }
            return Ok(answer.unwrap_or_else(refused).into());
        }
        // An accepted job is recorded in the commit that accepts it.
        let follows_tasks =
            context.client_capabilities().is_some_and(|client| client.supports_tasks());
        Ok(match self.start_job(&user, &call.name, arguments, &mut context).await {
            Ok(Some(view)) if follows_tasks && !view.state.is_finished() => {
                CallToolResponse::Task(CreateTaskResult::new(tasks::describe(&view).task))
            }
            Ok(Some(view)) => job_result(&view).into(),
            Ok(None) => {
                self.service.note(self.service.entry(
                    &user,
                    "",
                    None,
                    Some(&Refusal::not_found("")),
                ));
                return Err(self.unknown_tool(&user, &call.name).await);
            }
            Err(refusal) => {
                let tool = if self.service.has_tool(&call.name) { &*call.name } else { "" };
                self.service.record(self.service.entry(&user, tool, None, Some(&refusal))).await;
                refused(refusal).into()
            }
        })
    }

    async fn get_task(&self, request: GetTaskParams, context: Context) -> Answer<GetTaskResult> {
        let view = self.view_task("tasks/get", &request.task_id, Detail::Result, &context).await?;
        Ok(GetTaskResult::new(tasks::describe(&view)))
    }

    /// No job asks for input, so there is nothing to update.
    async fn update_task(&self, request: UpdateTaskParams, context: Context) -> Answer<()> {
        self.view_task("tasks/update", &request.task_id, Detail::Status, &context).await.map(drop)
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: Context) -> Answer<()> {
        let (user, job) =
            (self.user(&context)?, tasks::job_id(&request.task_id).map_err(protocol_error)?);
        let cancelled = self.service.cancel(&user, &job).await;
        self.service
            .record(self.service.entry(&user, "tasks/cancel", Some(job), cancelled.as_ref().err()))
            .await;
        cancelled.map(drop).map_err(protocol_error)
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListResourcesResult> {
        resources::list(&self.service, &self.user(&context)?).await.map_err(protocol_error)
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListResourceTemplatesResult> {
        Ok(resources::templates())
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Answer<ReadResourceResponse> {
        let user = self.user(&context)?;
        let read = resources::read(&self.service, &user, &request.uri).await;
        let job = request.uri.parse().ok().map(|uri: TaskUri| uri.job);
        self.service
            .record(self.service.entry(&user, "resources/read", job, read.as_ref().err()))
            .await;
        match read {
            Ok(contents) => Ok(ReadResourceResult::new(vec![contents])
                .with_cache_scope(CacheScope::Private)
                .into()),
            Err(refusal) if refusal.kind == RefusalKind::NotFound => {
                Err(ErrorData::resource_not_found(refusal.message, None))
            }
            Err(refusal) => Err(protocol_error(refusal)),
        }
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Answer<()> {
        let mut changes = self.service.offers_changed.subscribe();
        loop {
            tokio::select! {
                () = subscription.cancelled() => return Ok(()),
                // The sink refuses what the client didn't ask for.
                Ok(()) = changes.changed() => drop(subscription.sink().notify_tool_list_changed().await),
            }
        }
    }

    /// Older revisions are told of changes unasked, where there is a connection to tell them on.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        if self.peer.is_none() {
            return;
        }
        let mut changes = self.service.offers_changed.subscribe();
        tokio::spawn(async move {
            while !context.peer.is_transport_closed() {
                let changed =
                    tokio::time::timeout(std::time::Duration::from_secs(30), changes.changed());
                if changed.await.is_ok() && context.peer.notify_tool_list_changed().await.is_err() {
                    return;
                }
            }
        });
    }
}

fn text_argument<'a>(arguments: &'a Arguments, name: &str) -> Option<&'a str> {
    arguments.get(name).and_then(Value::as_str).filter(|text| !text.is_empty())
}
