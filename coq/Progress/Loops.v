(** A thread that never stops goes round one loop for ever, and meets that loop's invariants after any
    number of trips ([some_loop_is_endless]). So an invariant that bounds the trips shows that a loop ends. *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Export Proof.GeneratorSound.
Import ListNotations.
Local Open Scope Z_scope.

Lemma Forall_skipn {A} (P : A -> Prop) n l : Forall P l -> Forall P (skipn n l).
Proof. rewrite <- (firstn_skipn n l) at 1. now intros []%Forall_app. Qed.

Section Thread.
  Variables (c : context) (update : stmt -> positive -> option expr).

  (** The points of an endless run: what the thread has done, and its state. *)
  Variable alive : list action -> state -> Prop.
  Hypothesis never_stops : forall actions now, alive actions now ->
    ~ ~ exists v a next, step c now v = Some (a, next) /\ alive (actions ++ emitted a) next.

  Local Notation store_after regs past := (store_of regs (ghosts c update past)).

  Definition at_point (past : list transition) (frames : list frame) (regs : registers) : Prop :=
    ~ ~ alive (map performed past) (State frames regs).

  Definition loops_for_ever (hint : loop_hint) : Prop :=
    exists at_entry, forall trips : nat, ~ ~ exists past frames regs,
      at_point past frames regs /\ Forall (faithful c) past /\
      Forall (holds c (both_states (store_after regs past) at_entry (Z.of_nat trips))) (invariants hint).

  Definition goes_on_after (past : list transition) (rest : list frame) (o : outcome) : Prop :=
    match o with
    | Ends regs => at_point past rest regs
    | Exits name regs => at_point past (after name rest) regs
    | Stops => False
    end.

  Definition completes (s : stmt) (past : list transition) (rest : list frame) (regs : registers) : Prop :=
    exists log o, performs c s regs log o /\ goes_on_after (past ++ log) rest o.

  (** If [run] describes [s] and its goals hold, an endless run gets past [s]. *)
  Definition gets_past (s : stmt) (run : symbolic_state -> result) : Prop :=
    forall K past rest regs n v, Forall (refuted c) (goals (run K)) -> explains c n v K (store_after regs past) ->
      Forall (faithful c) past -> at_point past (Do s :: rest) regs -> ~ ~ completes s past rest regs.

  Lemma silent_step past frames regs next :
    at_point past frames regs -> (forall v, step c (State frames regs) v = Some (None, next)) ->
    at_point past (todo next) (values next).
  Proof.
    intros Here Silent Never. apply Here. intros Next%never_stops. apply Next. intros (v & a & later & Step & Alive).
    rewrite Silent in Step. injection Step as <- <-. rewrite app_nil_r in Alive. now destruct next.
  Qed.

  Local Ltac step_on H := eapply silent_step in H; [| reflexivity]; cbn [todo values] in H.

  Lemma still_faithful s regs past log o :
    Forall (faithful c) past -> performs c s regs log o -> Forall (faithful c) (past ++ log).
  Proof. intros Past Log%performs_faithful. now apply Forall_app. Qed.

  Definition is_simple (s : stmt) : bool :=
    match s with Seq _ _ | If _ _ _ | Loop _ | Block _ _ => false | _ => true end.

  Lemma simple_completes s past rest regs :
    is_simple s = true -> at_point past (Do s :: rest) regs -> ~ ~ completes s past rest regs.
  Proof.
    intros Simple Here Never. apply Here. intros Next%never_stops. apply Next. intros (v & a & next & Step & Alive).
    clear Here Next. unfold completes, goes_on_after, at_point in Never.
    destruct (is_memory_operation s) eqn:Memory.
    { assert (exists done regs', a = Some done /\ next = State rest regs' /\
        step c (State [Do s] regs) v = Some (Some done, State [] regs')) as (done & regs' & -> & -> & Alone).
      { destruct s; try discriminate; unfold step in *; cbn [todo values] in *; try destruct (fits _ v);
          try discriminate; injection Step as <- <-; eauto. }
      apply Never. exists [Transition s done regs regs'], (Ends regs'). rewrite map_app. eauto using performs_memory. }
    destruct s; try discriminate; unfold step in Step; cbn [todo values] in Step;
      try destruct (fits _ v) eqn:Fits; try destruct (truth _) eqn:Truth; try discriminate; injection Step as <- <-;
      try solve [apply Never; rewrite app_nil_r in Alive; eexists [], _; rewrite app_nil_r;
                 split; [constructor; eassumption | exact (fun Not => Not Alive)]];
      apply (never_stops _ _ Alive); intros (got & ? & ? & [= <- <-] & Left_).
    apply Never. eexists _, _. split; [apply (performs_meet c _ _ _ _ _ _ got)|]. rewrite <- app_assoc in Left_.
    rewrite map_app. exact (fun Not => Not Left_).
  Qed.

  Lemma loop_gets_past hint inner trip : ~ loops_for_ever hint ->
    simulates c update trip (performs c inner) -> gets_past inner trip ->
      gets_past (Loop inner) (repeat_body hint trip).
  Proof.
    intros Ends_ Trip Inner entry past rest regs n0 v0 Goals (v & _ & _ & Entered) Faithful Here Never.
    set (any := trip (any_trip hint entry)).
    assert (Forall (refuted c) (establish hint entry entry (Const 0)) /\
            Forall (refuted c) (preserve hint entry (onward any)) /\ Forall (refuted c) (goals any))
      as (Established & Preserved & Within).
    { unfold repeat_body in Goals. destruct (looks_back hint); simpl in Goals; rewrite !Forall_app in Goals; tauto. }
    apply Ends_. exists (store_after regs past). intros trips.
    enough (Round : ~ ~ exists later regs', at_point later (Do (Loop inner) :: rest) regs' /\
      Forall (faithful c) later /\ ~ completes (Loop inner) later rest regs' /\
      at_loop_head c hint entry (store_after regs past) (Z.of_nat trips) (store_after regs' later)).
    { contradict Round. intros (later & regs' & ? & ? & _ & _ & ? & _). eauto 7. }
    induction trips as [| trips IH]; intros None_.
    - apply None_. exists past, regs. repeat split; auto; [easy|]. pose proof (Entered v (agree_refl _ _)).
      now apply (establish_sound c hint entry _ entry (Const 0) v).
    - apply IH. intros (later & regs' & Head & Faithful' & Never' & AtHead). step_on Head.
      pose proof (any_trip_sound _ _ _ _ _ Entered _ _ AtHead) as Any.
      apply (Inner _ _ _ _ _ _ Within Any Faithful' Head). intros (log & [regs'' | name regs'' |] & Runs & Next).
      + apply None_. exists (later ++ log), regs''. split; [assumption|]. split; [eauto using still_faithful|]. split.
        * intros (more & o & Again & Done). apply Never'. exists (log ++ more), o. rewrite app_assoc.
          eauto using performs_again.
        * rewrite Nat2Z.inj_succ. apply (preserve_sound c _ _ _ _ Entered _ _ _ Preserved); [lia|].
          apply (Trip _ _ _ _ _ _ _ Runs Within Any).
      + apply Never'. exists log, (Exits name regs''). split; [now apply performs_last | assumption].
      + assumption.
  Qed.

  Lemma execute_gets_past s : forall hints, (loops_in s <= length hints)%nat ->
    Forall (fun h => ~ loops_for_ever h) hints ->
    gets_past s (execute update s hints).
  Proof.
    induction s as [| a IHa b IHb | | | | | | | | | e yes IHyes no IHno | inner IH | name inner IH | | | |];
      intros hints Enough All; cbn [loops_in] in Enough;
      try (intros K past rest regs n v _ _ _; now apply simple_completes).
    - intros K past rest regs n v [First Second]%and_then_goals H Faithful Here Never. step_on Here.
      apply (IHa hints ltac:(lia) All _ _ _ _ _ _ First H Faithful Here).
      intros (log & [regs' | name regs' |] & Runs & Next).
      + destruct (execute_sound c update _ _ _ _ _ _ _ _ _ Runs First H) as (_ & K' & Onward & H').
        eapply (IHb (skipn (loops_in a) hints)); eauto using still_faithful, Forall_skipn; [rewrite skipn_length; lia|].
        intros (more & o & Rest & Done). apply Never. exists (log ++ more), o. rewrite app_assoc.
        eauto using performs_both.
      + apply Never. exists log, (Exits name regs'). split; [now apply performs_first | assumption].
      + assumption.
    - intros K past rest regs n v [Yes No]%Forall_app H Faithful Here Never. step_on Here.
      assert (~ completes (if truth (eval c (get regs) e) then yes else no) past rest regs) as Neither
        by (contradict Never; destruct Never as (log & o & ? & ?); exists log, o; auto using performs_if).
      revert Neither. destruct (truth (eval c (get regs) e)) eqn:Test.
      + refine (IHyes hints ltac:(lia) All _ _ _ _ n v Yes _ Faithful Here).
        apply suppose_sound; [now apply truth_spec | assumption].
      + refine (IHno _ _ (Forall_skipn _ _ _ All) _ _ _ _ n v No _ Faithful Here); [rewrite skipn_length; lia|].
        apply suppose_sound; [| assumption]. apply holds_negation. intros Holds%truth_spec. congruence.
    - destruct All as [| hint others Ends_ All]; simpl in Enough; [lia|].
      apply loop_gets_past; [assumption | apply execute_sound | apply IH; [simpl; lia | assumption]].
    - intros K past rest regs n v Goals H Faithful Here Never. step_on Here.
      apply (IH hints Enough All _ _ _ _ _ _ Goals H Faithful Here). intros (log & o & Runs & Next).
      apply Never. exists log, (caught name o). split; [now constructor|].
      destruct o as [regs' | other regs' |]; simpl in *; [now step_on Next | now destruct (Pos.eqb other name) | easy].
  Qed.

  Theorem some_loop_is_endless program followed hints :
    alive [] (start program) -> Forall (refuted c) (goals (describe update program followed hints)) ->
    (loops_in program <= length hints)%nat -> ~ Forall (fun h => ~ loops_for_ever h) hints.
  Proof.
    unfold describe. cbn [goals]. intros Alive Goals Enough All.
    destruct (exits _) in Goals; [| now destruct (Forall_inv Goals (fun _ => 0))].
    apply and_then_goals, proj1 in Goals.
    eapply (execute_gets_past program hints Enough All _ [] _ _ 1%positive (fun _ => 0) Goals);
      [| constructor | exact (fun Not => Not Alive) |].
    - apply (explains_now c _ (SymbolicState 1 _ [])). intros w _. split; [constructor | apply zeroes_sound].
    - intros (log & o & _ & Next).
      assert (exists regs, at_point log [Do Return] regs) as [regs Last] by (destruct o; [eauto | eauto | easy]).
      apply Last. intros Final%never_stops. apply Final. intros (? & ? & ? & [= <- <-] & Beyond%never_stops).
      apply Beyond. now intros (? & ? & ? & [=] & _).
  Qed.
End Thread.
